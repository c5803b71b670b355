"""Everything that makes batches. Internal: the public API is what `study` exports."""

from data.streams import Streams
from data.task import Batch, Task

__all__ = ["Batch", "Streams", "Task"]
