"""The packages and the files that the user's code needs, here and on a machine that lacks them."""

import shutil

import pytest

import study
from study import StudyError
from study.results.index import training_id_of
from study.settings.trials import Trial
from study.settings.user_files import attachments
from study.settings.user_files.attachments import for_other_machine
from study.trial import rehearse, run_stack
from tests.helpers import SHORT, checked_trials, made_up_record, stored_study

MODEL = """
import os, pathlib
from torch import nn
{top}

def Net(n, m):
    size = {size}
    return nn.Sequential(nn.Linear(n, size, bias=False), nn.Linear(size, m, bias=False))
"""
STUDY = "teacher.family: ssm\nlearner.family: {}\ndata.dim: 1\n"
NET = STUDY.format("nets/net.py:Net")
# What the study declares, where the file lies, and the path by which the code opens it.
PLACES = [
    ("size.txt", "size.txt", "'size.txt'"),
    ("nets/size.txt", "nets/size.txt", "pathlib.Path(__file__).with_name('size.txt')"),
    ("tables", "tables/a/size.txt", "'tables/a/size.txt'"),
    ("~/size.txt", "home/size.txt", "os.path.expanduser('~/size.txt')"),
]


def reading(path):
    return {"nets/net.py": MODEL.format(top="", size=f"int(open({path}).read())")}


def size_of(made):
    return run_stack([made])[0].record.parameters // 2


def sent(read):
    return Trial(read.cells[0].settings, 0).with_attachments(
        for_other_machine(read.context.attachments)
    )


@pytest.fixture(autouse=True)
def _home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))


@pytest.mark.parametrize(
    ("top", "size"),
    [
        ("from .parts import SIZE", "SIZE"),
        ("from . import parts", "parts.SIZE"),
        ("from ..base import SIZE", "SIZE"),
        ("from pkg.nets.parts import SIZE", "SIZE"),
        ("def later():\n    from .parts import SIZE\n    return SIZE", "later()"),
    ],
)
@pytest.mark.parametrize("reference", ["pkg/nets/net.py:Net", "pkg.nets.net:Net"])
def test_a_file_in_a_package_imports_from_it(own, reference, top, size):
    files = dict.fromkeys(["pkg/__init__.py", "pkg/nets/__init__.py"], "")
    files |= {"pkg/nets/net.py": MODEL.format(top=top, size=size)}
    files |= dict.fromkeys(["pkg/base.py", "pkg/nets/parts.py"], "SIZE = 5")
    assert size_of(*own(files, STUDY.format(reference))) == 5


def test_a_file_in_a_package_that_imports_its_neighbour_plainly_still_can(own):
    files = {"nets/__init__.py": "", "nets/parts.py": "SIZE = 5"}
    files["nets/net.py"] = MODEL.format(top="import parts", size="parts.SIZE")
    assert size_of(*own(files, NET)) == 5


@pytest.mark.parametrize(("declared", "place", "path"), PLACES)
def test_a_file_that_is_not_declared_is_found_and_counts_for_the_id(own, declared, place, path):
    (first,), (same,) = (own(reading(path) | {place: "5", "x.txt": x}, NET) for x in "ab")
    assert size_of(first) == 5
    assert first.id == same.id != own({place: "6"}, NET)[0].id


@pytest.mark.parametrize(("declared", "place", "path"), PLACES)
def test_a_declared_file_travels(written, tmp_path, declared, place, path):
    read = written(reading(path) | {place: "5"}, f"{NET}files: [{declared}]", *SHORT)
    shutil.rmtree(tmp_path)
    assert (rehearse(sent(read)), size_of(sent(read))) == ([], 5)


def test_a_file_that_would_not_travel_is_missed_before_the_study_is_sent(written):
    read = written(reading("'size.txt'") | {"size.txt": "5"}, NET, *SHORT)
    with pytest.raises(StudyError, match=r"FileNotFoundError.*lists it under files"):
        rehearse(sent(read))


def test_editing_a_declared_file_makes_new_trials_of_the_users_code_alone(written):
    text = "teacher.family: ssm\ngrid.learner.family: [nets/net.py:Net, ssm]\nfiles: size.txt"
    first, same, edited = (
        [Trial(cell.settings, 0).id for cell in written(reading(0) | files, text).cells]
        for files in ({"size.txt": "5"}, {"other.txt": "1"}, {"size.txt": "6"})
    )
    assert first == same
    assert [a == b for a, b in zip(first, edited, strict=True)] == [False, True]


def test_evaluate_reads_a_declared_file_as_it_was_in_training(written, tmp_path):
    files = {"k.txt": "2", "task.py": "def label(x): return x * int(open('k.txt').read())"}
    read = written(files, "data.task: task.py:label\nlearner.family: ssm\nfiles: k.txt", *SHORT)
    results = stored_study(tmp_path / "results", read, checked_trials(read))
    (tmp_path / "k.txt").write_text("50")
    again = study.evaluate(results.path, quiet=True)
    assert again.fit_mse[0] == pytest.approx(results.table.fit_mse[0])


def test_a_declared_file_that_is_missing_is_named(written):
    with pytest.raises(StudyError, match=r"my\.yaml:4: files: .*gone.txt cannot be read"):
        written(reading(0), NET + "files: [gone.txt]")


@pytest.mark.parametrize(
    ("module", "limit", "cause"),
    [(attachments, "MAX_BYTES", "for one file"), (attachments, "MAX_PACKED", "together")],
)
def test_declared_files_have_limits(written, monkeypatch, module, limit, cause):
    monkeypatch.setattr(module, limit, 10)
    with pytest.raises(StudyError, match=f"files: .*{cause}"):
        written(reading(0) | {"a.txt": "0123456789!"}, NET + "files: [a.txt]")


def test_a_package_named_as_one_of_ours_finds_its_own_modules_in_a_function(own):
    top = "def later():\n    from .layers import Linear\n    return Linear"
    files = {"models/net.py": MODEL.format(top=top, size="later()")}
    files |= {"models/layers.py": "Linear = 5", "models/__init__.py": ""}
    assert size_of(*own(files, STUDY.format("models/net.py:Net"))) == 5


@pytest.mark.parametrize(
    "spelling", ["./nets/net.py", "nets/../nets/net.py", "{}/nets/net.py", "~/../nets/net.py"]
)
def test_the_spelling_of_a_path_changes_no_id(written, tmp_path, spelling):
    def id_of(path):
        text = STUDY.format(f"{path}:Net") + f"files: [{path.replace('net.py', 'size.txt')}]"
        files = reading(0) | {"nets/size.txt": "5", "home/x": ""}
        return Trial(written(files, text).cells[0].settings, 0).id

    assert id_of(spelling.format(tmp_path)) == id_of("nets/net.py")


def test_an_override_from_another_folder_changes_no_id(written, tmp_path, monkeypatch):
    plain = written(reading(0), NET)
    monkeypatch.chdir(tmp_path / "nets")
    again = written({}, NET, "learner.family=net.py:Net")
    assert Trial(again.cells[0].settings, 0).id == Trial(plain.cells[0].settings, 0).id


def test_a_learner_of_the_first_release_keeps_its_training_id(written):
    files = {"nets/net.py": "import parts\nclass Net: ...", "nets/__init__.py": ""}
    files |= {"nets/parts.py": "K = 1", "task.py": "def label(x): ..."}
    text = "data.task: task.py:label\nlearner: {family: nets/net.py:Net, args: {a: 1}}"
    made = Trial(written(files, text, "train.recipe=quick").cells[0].settings, 0)
    released = made.settings | {
        "learner.digest": "aa161323a9989e65",
        "data.digest": "b445645d4bcbc87d",
    }
    record = made_up_record(made, id="c72396003e78dfb9", settings=released)
    assert training_id_of(record) == made.training_id
