"""Reports: self-contained HTML pages that open offline, and the sentences that they share."""

from briskit.report._analyses import write_cluster_report, write_table_report, write_topic_report
from briskit.report._model import write_model_report
from briskit.report._page import SIGNATURE, Source

__all__ = [
    "SIGNATURE",
    "Source",
    "write_cluster_report",
    "write_model_report",
    "write_table_report",
    "write_topic_report",
]
