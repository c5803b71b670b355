"""The docs as a reader follows them: the tutorial runs, and every command and link is valid."""

import json
import re
import shlex
import shutil
import sys

import pytest
import typer.main
from matplotlib.image import imread

from study.cli.commands import app
from study.settings.study_file.study import read_study
from study.support.imports import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
TUTORIAL = ROOT / "docs" / "tutorial.md"
# A page that adds a family to the source has commands that need it. Another test follows that page.
USER_PAGES = [page for page in PAGES if "\n# models/" not in page.read_text()]
CODE_BLOCK = re.compile(r"(?ms)^```(\w*)\n(.*?)^```")
FILE_NAME = re.compile(r"# (\w+\.(?:yaml|py))\n")
TAKE_A_STUDY = ("run", "sample", "submit")


def blocks(page, language):
    return [text for marked, text in CODE_BLOCK.findall(page.read_text()) if marked == language]


def commands(page):
    """Return the arguments of each `capacity-study` command in the page's shell blocks."""
    lines = [line for block in blocks(page, "sh") for line in block.splitlines()]
    split = [shlex.split(line.partition(" > ")[0], comments=True) for line in lines]
    return [words[1:] for words in split if words and words[0].endswith("capacity-study")]


def save_files(page, folder):
    """Save each block whose first line is a comment with a file's name, and return the paths."""
    paths = []
    for _, text in CODE_BLOCK.findall(page.read_text()):
        if named := FILE_NAME.match(text):
            paths.append(folder / named[1])
            paths[-1].write_text(text)
    return paths


@pytest.fixture(scope="module")
def tutorial(sandbox):
    """Follow the tutorial, and return the rows of its table of results."""
    save_files(TUTORIAL, sandbox.path)
    for arguments in commands(TUTORIAL):
        sandbox.cli(*arguments).finish()
    script = sandbox.path / "tutorial.py"
    keep_table = "results.table.to_json('table.json', orient='records')"
    script.write_text("\n".join([*blocks(TUTORIAL, "python"), keep_table]))
    sandbox.start([sys.executable, script], {"PYTHONPATH": str(ROOT)}).finish()
    return json.loads((sandbox.path / "table.json").read_text())


def test_the_tutorial_ends_in_a_figure(tutorial, sandbox):
    assert imread(sandbox.path / "ssm.png").std() > 0


def test_the_tutorial_writes_the_report_that_it_names(tutorial, sandbox):
    (report,) = re.findall(r"`(\S+\.html)`", TUTORIAL.read_text())
    assert (sandbox.path / report).is_file()


@pytest.mark.parametrize(
    ("length", "outcome"), [(2, ("fits_only", "identification")), (3, ("generalizes", None))]
)
def test_most_seeds_with_spare_units_end_as_the_tutorial_says(tutorial, length, outcome):
    outcomes = [
        (row["verdict"], row["cause"])
        for row in tutorial
        if row["learner.capacity"] == 12 and row["data.train_length"] == length
    ]
    assert outcomes.count(outcome) > len(outcomes) / 2


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """Work in a folder that has the examples, with the variable that the cluster page exports."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RAY_API_SERVER_ADDRESS", "http://127.0.0.1:8265")
    return tmp_path


@pytest.mark.parametrize(
    ("page", "arguments"),
    [
        pytest.param(page, arguments, id=f"{page.stem}: {' '.join(arguments)}")
        for page in USER_PAGES
        for arguments in commands(page)
    ],
)
def test_a_command_parses_and_its_study_reads(checkout, page, arguments):
    save_files(page, checkout)
    name, *rest = arguments
    parsed = typer.main.get_command(app).commands[name].make_context(name, rest).params
    if name in TAKE_A_STUDY:
        source, *overrides = parsed["arguments"]
        assert read_study(source, overrides).cells


@pytest.mark.parametrize("name", ["studies.md", "search.md", "own-code.md", "until-fit.md"])
def test_the_study_files_of_a_page_read(checkout, name):
    studies = [x for x in save_files(ROOT / "docs" / name, checkout) if x.suffix == ".yaml"]
    assert studies and all(read_study(path).cells for path in studies)


def prose(page):
    return CODE_BLOCK.sub("", page.read_text())


def anchors(page):
    """Return the anchors that GitHub gives the page's headings."""
    headings = re.findall(r"(?m)^#+ (.*)$", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Return the file and the anchor of each link or image that stays in the repository."""
    targets = re.findall(r'(?:\]\(|src=")([^)"]+)', re.sub(r"`[^`]*`", "", prose(page)))
    parts = [target.partition("#") for target in targets if "://" not in target]
    return [((page.parent / (file or page.name)).resolve(), anchor) for file, _, anchor in parts]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    broken = [
        f"{path.name}#{anchor}"
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert broken == []


def test_the_readme_links_to_every_page():
    readme, *others = PAGES
    assert {page.resolve() for page in others} <= {path for path, _ in links(readme)}
