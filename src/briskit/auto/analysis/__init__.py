"""Questions about a table that need no target."""

from briskit.auto.analysis._clusters import Clustering, find_clusters
from briskit.auto.analysis._explore import Exploration, explore
from briskit.auto.analysis._topics import Topics, find_topics

__all__ = ["Clustering", "Exploration", "Topics", "explore", "find_clusters", "find_topics"]
