import re
import shutil

from study.reuse.dropped import DroppedTrials
from study.settings.study_file.study import read_study
from study.settings.trials import Trial
from study.store.folder import Folder
from study.support.display import Display
from study.support.imports import ROOT

RELEASED = ROOT / "tests" / "fixtures" / "release_896f0dc"


def test_the_warning_names_the_overrides_that_keep_a_releases_trials(tmp_path, capsys):
    folder = Folder(shutil.copytree(RELEASED / "tokens", tmp_path / "tokens"))

    def warning(overrides):
        study = read_study(RELEASED / "tokens.yaml", overrides)
        planned = {Trial(cell.settings, 0).id for cell in study.cells}
        DroppedTrials(study, folder, Display()).warn_at_start(planned)
        return " ".join(capsys.readouterr().err.split())

    overrides = re.search("the earlier command with (.*) brings", warning([]))[1].split()
    assert overrides == ["train.recipe=quick", "learner.form=simplified"]
    assert warning(overrides) == ""
