"""The results of a real run are safe to pass on and to receive, and follow an editable package."""

import json
import shutil
from types import SimpleNamespace

import pytest

from study.support.imports import ROOT
from tests.end_to_end.harness import numbers, write_study

SECRET = "pl4nted-s3cret-v4lue"
MODEL = """
import os, pathlib, sys
from torch import nn
from lab.sizes import SIZE

class Net(nn.Sequential):
    def __init__(self, n, m, api_key, table, crashes):
        super().__init__(nn.Linear(n, SIZE), nn.Linear(SIZE, m))
        self.api_key, self.table, self.crashes = api_key, table, crashes
        os.close(os.open(os.environ["RAN"], os.O_CREAT | os.O_WRONLY))
        print("given", api_key[::-1], api_key, open(table).read(), table, os.getcwd())
        if scratch := os.environ.get("CAPACITY_STUDY_SCRATCH"):
            print("mode", oct(os.stat(scratch).st_mode), __file__.startswith(scratch))

    def forward(self, x):
        if self.crashes and "rehearsal" not in sys.argv[0]:
            raise ValueError(f"{self.api_key} cannot read {self.table}")
        return super().forward(x)
"""


@pytest.fixture(scope="module")
def story(sandbox):
    home = sandbox.path / "home" / "the_author"
    files = {"work/net.py": MODEL, "src/lab/sizes.py": "SIZE = 2", "tables/t.txt": "rows"}
    for name, text in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    arguments = {"api_key": SECRET, "table": str(home / "tables/t.txt")}
    learner = {"family": f"{home}/work/net.py:Net", "args": arguments}
    grid, resources = {"learner.args.crashes": [False, True]}, {"concurrency": 1}
    file = write_study(home / "work", learner=learner, grid=grid, resources=resources, seeds=1)
    root, ran = home / "work" / "results", sandbox.path / "ran"

    def cli(*arguments, user=home, code=0):
        ran.unlink(missing_ok=True)
        env = {"HOME": str(user), "XDG_STATE_HOME": "", "PYTHONPATH": str(home / "src")}
        program = sandbox.cli(*arguments, env=env | {"RAN": str(ran)})
        return SimpleNamespace(output=program.finish(code), ran=ran.exists())

    cli("run", file, "--out", root, code=1)
    story = SimpleNamespace(first=numbers(root / "tiny"), root=sandbox.path / "inbox")
    story.own = cli("evaluate", root / "tiny", "--length", 9)
    shutil.copytree(root, story.root)
    reader = sandbox.path / "home" / "the_reader"
    story.refused = cli("evaluate", story.root / "tiny", user=reader, code=2)
    (home / "src/lab/sizes.py").write_text("SIZE = 10")
    cli("run", file, "--out", root, "learner.args.crashes=false")
    story.edited = numbers(root / "tiny")
    return story


def log_of(story):
    return (story.root / "tiny" / "logs" / f"{story.first.index[0]}.log").read_text()


def test_the_code_gets_the_secret_and_the_path(story):
    assert f"given {SECRET[::-1]} *** rows" in log_of(story)


def test_no_stored_file_holds_the_secret_or_an_absolute_path(story, sandbox):
    files = [path for path in story.root.rglob("*") if path.is_file()]
    assert {"mlflow.db", "manifest.json", "report.html"} <= {path.name for path in files}
    for private in (SECRET, "the_author", sandbox.path.name, str(ROOT)):
        assert [path.name for path in files if private.encode() in path.read_bytes()] == []


def test_a_failure_still_says_what_went_wrong(story):
    failure = story.root / "tiny" / "failures" / f"{story.first.index[1]}.json"
    assert "*** cannot read ~/tables/t.txt" in json.loads(failure.read_text())["cause"]


def test_the_copy_of_the_code_lies_in_a_private_folder(story):
    assert "mode 0o40700 True" in log_of(story)


def test_the_author_needs_no_trust(story):
    assert story.own.ran


def test_the_reader_is_refused_before_any_code_runs(story):
    assert "--trust-code" in story.refused.output
    assert not story.refused.ran


def test_an_edited_helper_trains_again(story):
    assert (story.first.parameters.iloc[0], story.edited.parameters.iloc[0]) == (17, 73)
