"""Everything that makes batches. Internal: the public API is what `study` exports."""

from data.batch import Batch
from data.streams import Streams
from data.task import Task

__all__ = ["Batch", "Streams", "Task"]
