"""The reports that need no target: on a table, its clusters and its topics."""

from pathlib import Path

import pandas as pd

from briskit.auto.analysis import Clustering, Exploration, Topics
from briskit.report import wording
from briskit.report._page import Source, svg, write_page

_MAX_DISTRIBUTIONS = 24


def write_table_report(exploration: Exploration, source: Source, path: str | Path) -> None:
    from briskit import plots

    values, related = exploration.values, exploration.related_numbers()
    pictures = []
    if related.shape[1] >= 2:
        pictures = [
            (
                "Correlations between the most closely related numbers.",
                svg(plots.plot_correlations, related, size=(6, 5)),
            ),
            (
                "The first of them, pair by pair.",
                svg(plots.plot_scatter_matrix, related.iloc[:, :5], size=(6, 5.5)),
            ),
        ]
    shown = list(values)[:_MAX_DISTRIBUTIONS]
    write_page(
        "table.html",
        path,
        title=f"Exploring {source.name}",
        source=source,
        exploration=exploration,
        wording=wording,
        distributions=[svg(plots.plot_distributions, values[[n]], size=(2.8, 2)) for n in shown],
        pictures=pictures,
    )


def write_cluster_report(clustering: Clustering, source: Source, path: str | Path) -> None:
    from briskit import plots

    points = pd.DataFrame(clustering.map, columns=["Component 1", "Component 2"])
    caption = "The rows on their two main directions. Clusters may part in other directions too."
    pictures = [(caption, svg(plots.plot_clusters, points, clustering.labels, size=(5, 4)))]
    if len(clustering.silhouettes) > 1:
        counts, scores = zip(*clustering.silhouettes.items(), strict=True)
        picture = svg(plots.plot_elbow, counts, scores, score_name="Silhouette", size=(5, 4))
        pictures.append(("A higher silhouette means clusters that stand further apart.", picture))
    write_page(
        "clusters.html",
        path,
        title=f"Clusters in {source.name}",
        source=source,
        clustering=clustering,
        wording=wording,
        pictures=pictures,
    )


def write_topic_report(topics: Topics, source: Source, path: str | Path) -> None:
    write_page("topics.html", path, title=f"Topics in {source.name}", source=source, topics=topics)
