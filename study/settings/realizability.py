"""The rule for the column `realizable`."""

from study.settings.catalog import family, task
from study.settings.catalog.entries import builder_arguments
from study.settings.dotted import Settings, section
from study.settings.trials import identifying_settings

# They choose which sequences are seen, and leave the map from tokens to clean labels as it is.
_SAMPLING = ("dim", "train_length", "split", "band", "vocabulary", "train_size", "label_noise")
_ALWAYS_CONSIDERED = {"data.task", "learner.family", *(f"data.{name}" for name in _SAMPLING)}


def realizable(cell: Settings) -> bool:
    """Return whether the settings alone guarantee that some weights make the learner exact.

    False does not mean that the learner must fail. The task names a model that is exact, and the
    family says whether that embeds in the learner. A setting of the data or the models that neither
    has considered could change either answer, so it voids the guarantee unless it is neutral.
    """
    kind, learner = family(cell, "learner"), section(cell, "learner")
    exact = task(cell).solution(cell)
    if kind.embeds is None or exact is None or exact["family"] != learner["family"]:
        return False
    in_rule = (f"{model}.{name}" for model in ("teacher", "learner") for name in kind.embeds)
    considered = {*_ALWAYS_CONSIDERED, *task(cell).solution_considers, *in_rule}
    for key in identifying_settings(cell):
        prefix, name, *_ = key.split(".")
        if prefix in ("data", "teacher", "learner") and f"{prefix}.{name}" not in considered:
            return False
    exact, learner = (builder_arguments(kind.options, model) | model for model in (exact, learner))
    return all(holds(name, exact, learner) for name, holds in kind.embeds.items())
