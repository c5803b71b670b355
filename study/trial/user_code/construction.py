"""The construction of a user's model, which may make its weights late or in another precision."""

import copy
from functools import partial

import torch
from torch import Tensor, nn

from data.streams import CPU, key
from models import Shape
from models.user_model.adapter import Adapter, BrokenRule, preserve_torch_defaults
from models.user_model.seeding import call_with_salt
from study.settings.spec import ModelSpec
from study.settings.user_files.attachments import Attachment
from study.trial.tensors import cast
from study.trial.user_code.global_generators import seeded
from study.trial.user_code.loading import load
from study.trial.user_code.python_state.changes import Changes
from study.trial.user_code.python_state.isolation import Rollback, remember_code


def construct(spec: ModelSpec, shape: Shape, salt: int, learns: bool = False) -> Adapter:
    """Call the user's builder. A model that `learns` gets its weights in float32."""
    assert isinstance(spec.builder, Attachment)
    builder = partial(load(spec.builder), **copy.deepcopy(spec.options))
    with preserve_torch_defaults():
        module = call_with_salt(salt, builder, shape.input_dim, shape.output_dim)
        leaked = torch.get_default_dtype() != torch.float32
    if not isinstance(module, nn.Module):
        raise BrokenRule(f"it must give a torch module, not a {type(module).__name__}")
    kinds = {p.dtype.to_real() for p in module.parameters() if p.requires_grad}
    if leaked or (learns and kinds - {torch.float32}):
        cast(module, torch.float32)
    return Adapter(module, salt)


def build_user_model(
    spec: ModelSpec, shape: Shape, probe: Tensor, seed: int, purpose: str, learns: bool
) -> Adapter:
    """Build a user's model and call it on `probe`.

    Some models make their weights only on that call, or something that cannot be saved, such as a
    hook. Any other is built a second time, so that it starts without what the call may have left
    in it, such as a cache.
    """
    assert isinstance(spec.builder, Attachment)
    remember_code(load(spec.builder))
    build = partial(construct, spec, shape, key(seed, purpose), learns)
    with seeded(seed, purpose):
        model = build()
        before, changes = _weight_names(model), Changes(model.module, CPU)
        edits = {p: p._version for p in model.parameters() if not nn.parameter.is_lazy(p)}
        model.eval()(probe)
        edits_weights = any(p._version != count for p, count in edits.items())
    remember_code(load(spec.builder))  # It may have imported more of the user's code by now.
    _, lost = changes.save()
    if lost or _weight_names(model) != before:
        model.train()
    else:
        with seeded(seed, purpose):
            model = build()
    model.rollback = Rollback(fixed=not learns, with_weights=edits_weights)
    return model


def _weight_names(model: nn.Module) -> set[str]:
    """Return names that change when a call makes a parameter, or fills a lazy one or a buffer."""
    lazy = nn.parameter.is_lazy
    made = {name for name, p in model.named_parameters() if not lazy(p)}
    return made | {f"lazy {name}" for name, x in model.named_buffers() if lazy(x)}
