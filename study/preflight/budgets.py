"""Meeting budgets of parameters where only the user's code can tell a learner's size."""

from dataclasses import replace

from study.preflight.process import PreflightProcess
from study.settings.budget import BUDGET, nearest_width
from study.settings.dotted import SettingsConflict
from study.settings.study_file.grid import PlannedCell, model_key, settings_by_width, with_changes
from study.settings.study_file.study import Study
from study.settings.trials import Trial, has_user_code
from study.support.errors import StudyError


def with_counted_widths(study: Study, preflight: PreflightProcess) -> Study:
    """Return the study with widths from the true counts, in place of those that were guessed."""
    cells = [x for x in study.cells if x.settings.get(BUDGET) and has_user_code(x.settings)]
    if not cells:
        return study

    def counted_width(cell: PlannedCell) -> int:
        at = settings_by_width(cell.given, study.context)

        def count(width: int) -> int:
            trial = Trial(at(width), study.seeds[0]).with_attachments(study.context.attachments)
            if isinstance(found := preflight.count_parameters(trial), StudyError):
                raise SettingsConflict(str(found))  # A layer may take only some widths.
            return found

        return nearest_width(count, cell.settings)

    try:
        for key in study.search.space if study.search else ():
            if not key.startswith("train."):
                cause = f"with your own code, a budget cannot follow a search over {key}"
                raise SettingsConflict(f"{cause}; put that under grid", BUDGET)
        distinct = {model_key(cell.given): cell for cell in cells}
        widths = {key: counted_width(cell) for key, cell in distinct.items()}
    except SettingsConflict as error:
        # An error of the user's code names its own setting.
        raise StudyError(": ".join([study.context.source, *error.keys[:1], str(error)])) from None
    context = replace(study.context, widths=widths)
    return replace(
        study, context=context, cells=[with_changes(x, {}, context) for x in study.cells]
    )
