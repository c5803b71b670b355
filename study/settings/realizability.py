"""Whether the settings alone guarantee that some weights make the learner exact."""

from study.settings.catalog import Settings, task
from study.settings.schema import section

_MUST_MATCH = (
    "family",
    "style",
    "hidden_layers",
    "encoder_layers",
    "blocks",
    "attention",
    "eigenvalues",
)


def realizable(cell: Settings) -> bool:
    """False means that there is no guarantee, not that the learner must fail."""
    if cell.get("teacher.gap"):
        return False
    if "teacher.digest" in cell:  # Of the user's own model, we know only that it equals itself.
        same = cell["teacher.family"] == cell["learner.family"]
        return bool(same and section(cell, "teacher.args") == section(cell, "learner.args"))
    if "teacher.family" in cell:
        return _embeds(section(cell, "teacher"), section(cell, "learner"))
    solution = task(cell).solution
    return solution is not None and _embeds(solution(cell), section(cell, "learner"))


def _embeds(teacher: Settings, learner: Settings) -> bool:
    """Whether the teacher's weights, padded with zeros, are weights of the learner."""
    if any(teacher.get(key) != learner.get(key) for key in _MUST_MATCH):
        return False
    if any(teacher.get(key, "identity") != learner[key] for key in ("input_map", "output_map")):
        return False
    uses_width = teacher["hidden_layers"] or teacher.get("encoder_layers") or teacher["blocks"] > 1
    return (
        learner["state_dim"] >= teacher["state_dim"]
        and (not uses_width or learner["width"] >= teacher["width"])
        and ("heads" not in teacher or _heads_embed(teacher, learner))
        and (not learner["weight_step"] or _grid_embeds(teacher, learner))
    )


def _head_size(model: Settings) -> int:
    return int(model["state_dim"] // model.get("heads", 1))


def _heads_embed(teacher: Settings, learner: Settings) -> bool:
    schemes = teacher["positions"], learner["positions"]
    if schemes[0] != schemes[1] and schemes != ("none", "absolute"):
        return False
    if teacher.get("window") != learner.get("window") or learner["heads"] < teacher["heads"]:
        return False
    # A larger head changes √d, which only free weights can undo, and rotary frequencies.
    if teacher["positions"] == "rotary" or learner["weight_step"]:
        return _head_size(learner) == _head_size(teacher)
    return _head_size(learner) >= _head_size(teacher)


def _grid_embeds(teacher: Settings, learner: Settings) -> bool:
    if not teacher.get("weight_step"):
        return False
    ratio = teacher["weight_step"] / learner["weight_step"]
    nested = ratio >= 1 and abs(ratio - round(ratio)) < 1e-9
    return bool(nested and learner["weight_limit"] >= teacher["weight_limit"])
