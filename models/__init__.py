"""Sequence models as torch modules. Internal: the public API is what `study` exports.

Every tensor is laid out (stack, features, time, batch). The stack holds independent models of one
shape, so that one call serves them all; features come first because a layer is then a single
`bmm` over long contiguous rows. A model is built as a stack of one, and `stack` joins several.
"""

from models.architecture import Shape
from models.learner import Diagnostic, Learner, Output
from models.stacking import member_state, stack

__all__ = ["Diagnostic", "Learner", "Output", "Shape", "member_state", "stack"]
