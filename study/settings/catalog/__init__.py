"""The families and tasks that a study file can name.

An entry declares all that is particular to it, and the rest of `study` reads the entries. Its code
in `models` or `data` is named as text, so that reading a study file does not import torch.
"""

from study.settings.catalog.families import FAMILIES, family
from study.settings.catalog.tasks import TASKS, task

__all__ = ["FAMILIES", "TASKS", "family", "task"]
