"""The two ways in which mixers are put together into a model."""

from models.backbones.backbone import Backbone
from models.backbones.bare import Bare
from models.backbones.residual import Residual

BACKBONES: dict[str, type[Backbone]] = {"bare": Bare, "residual": Residual}
