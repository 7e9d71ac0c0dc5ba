"""From a table to a validated model: the logic behind ``briskit train`` and its sister commands.

`AutoModel` is the way in. Behind it, `_training` holds rows out, `_search` races candidates on
the rest, `_blend` mixes the best, and `_diagnosis` and `_findings` judge the result.
"""

from briskit.auto._evaluation import Evaluation
from briskit.auto._families import FAMILIES
from briskit.auto._metrics import METRICS, figure
from briskit.auto._model import AutoModel

__all__ = ["FAMILIES", "METRICS", "AutoModel", "Evaluation", "figure"]
