"""Indexing a user's dataset: its photos, classes, splits and problems. Nothing here writes to it.

`indexing.index_dataset` calls the other modules in order, and is the place to start reading.
"""

from coalray.data.index.dataset_index import DataChangedError, DatasetIndex
from coalray.data.index.indexing import index_dataset
from coalray.data.index.summary import DatasetSummary

__all__ = ["DataChangedError", "DatasetIndex", "DatasetSummary", "index_dataset"]
