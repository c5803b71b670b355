"""Meeting budgets of parameters where only the user's code can tell a learner's size."""

from dataclasses import replace
from functools import partial

from study.preflight.process import PreflightProcess
from study.settings.budget import BUDGET, nearest_width
from study.settings.dotted import SettingsConflict
from study.settings.study_file.grid import PlannedCell, at_width, model_key, with_changes
from study.settings.study_file.study import Study
from study.settings.trials import Trial, has_user_code
from study.support.errors import StudyError


def with_counted_widths(study: Study, preflight: PreflightProcess) -> Study:
    """Return the study with widths from the true counts, in place of those that were guessed."""
    cells = [x for x in study.cells if x.settings.get(BUDGET) and has_user_code(x.settings)]
    if not cells:
        return study

    def count(cell: PlannedCell, width: int) -> int:
        trial = Trial(at_width(cell.given, study.context, width), study.seeds[0])
        found = preflight.count_parameters(trial.with_attachments(study.context.attachments))
        if isinstance(found, StudyError):  # A layer may take only some widths.
            raise SettingsConflict(str(found))
        return found

    try:
        for key in study.search.space if study.search else ():
            if not key.startswith("train."):
                cause = f"with your own code, a budget cannot follow a search over {key}"
                raise SettingsConflict(f"{cause}; put that under grid", BUDGET)
        widths = {
            key: nearest_width(partial(count, cell), cell.settings)
            for key, cell in {model_key(cell.given): cell for cell in cells}.items()
        }
    except SettingsConflict as error:
        # An error of the user's code names its own setting.
        raise StudyError(": ".join([study.context.source, *error.keys[:1], str(error)])) from None
    context = replace(study.context, widths=widths)
    return replace(
        study, context=context, cells=[with_changes(x, {}, context) for x in study.cells]
    )
