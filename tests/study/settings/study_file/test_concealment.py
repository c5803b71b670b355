"""Secrets and absolute paths reach the user's code, and nothing that is stored."""

import pytest

from study import StudyError
from study.settings.spec import Spec
from study.settings.study_file.concealment import (
    hide_folders,
    restore_folders,
    without_private_text,
)
from study.settings.study_file.study import read_study
from study.settings.trials import Trial
from study.support.privacy import placeholders

FILES = {"home/lab/net.py": "def Net(n, m, **args): ...", "home/lab/words.txt": "a"}
STUDY = "teacher.family: ssm\nlearner.family: home/lab/net.py:Net\n"
SECRET = "hunter2-hunter2"


@pytest.fixture(autouse=True)
def _home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))


def stored(read):
    cells = [cell.settings for cell in read.cells]
    return repr([cells, read.text, read.overrides, hide_folders(read.context.attachments)])


def trial_of(read):
    return Trial(read.cells[0].settings, 0).with_attachments(read.context.attachments)


@pytest.mark.parametrize(
    ("typed", "given"),
    [
        (f"api_key: {SECRET}", {"api_key": SECRET}),
        (f"hfToken: '{SECRET}'", {"hfToken": SECRET}),
        (f"token: {SECRET}", {"token": SECRET}),
        ('password: "hunter2\\x2dhunter2"', {"password": SECRET}),
        (f"db: {{password: {SECRET}, port: 1}}", {"db": {"password": SECRET, "port": 1}}),
        (f"hub: {{all: {{X-Api-Key: [{SECRET}]}}}}", {"hub": {"all": {"X-Api-Key": [SECRET]}}}),
        (f"url: 'https://me:{SECRET}@host/x'", {"url": f"https://me:{SECRET}@host/x"}),
        (f"db: host=db password={SECRET}", {"db": f"host=db password={SECRET}"}),
        (f"flags: -v --password {SECRET}", {"flags": f"-v --password {SECRET}"}),
        (f"apiKey2: {SECRET}", {"apiKey2": SECRET}),
        (f"login: sk-{SECRET}A", {"login": f"sk-{SECRET}A"}),
    ],
)
@pytest.mark.parametrize("as_override", [False, True])
def test_a_secret_reaches_only_the_code(written, typed, given, as_override):
    arguments = f"learner.args={{{typed}}}"
    if as_override:
        read = written(FILES, STUDY, arguments)
    else:
        read = written(FILES, STUDY + arguments.replace("=", ": ", 1))
    assert "hunter2" not in stored(read)
    assert Spec.of(trial_of(read)).learner.options == given


@pytest.mark.parametrize(
    "more",
    [
        f"# api_key: {SECRET}",
        f"x-keys: {{a: &key {SECRET}}}\nlearner.args.api_key: *key",
        f"grid.learner.args.api_key: [{SECRET}, {SECRET}2]",
    ],
)
def test_a_secret_elsewhere_in_the_file_is_not_stored(written, more):
    assert "hunter2" not in stored(written(FILES, STUDY + more))


@pytest.mark.parametrize(
    "typed",
    [
        *("num_tokens: 1000000", "key_dim: 64", "pad_token: <|endoftext|>", "key: left"),
        *("secret: 3", "use_auth: false", "tokenizer: gpt2-medium-2019", "pattern: /a/b/"),
    ],
)
def test_an_ordinary_argument_stays_as_it_is(written, typed):
    read = written(FILES, text := STUDY + f"learner.args.{typed}")
    assert not placeholders.found_in(repr(read.cells[0].settings))
    assert read.text == text


def test_what_only_looks_like_a_secret_still_tells_trials_apart(written):
    read = written(FILES, STUDY + "grid.learner.args.password: [abba, baab]")
    assert len({Trial(cell.settings, 0).id for cell in read.cells}) == 2


@pytest.mark.parametrize("folder", ["home/lab", "home/my lab", "else where"])
def test_no_absolute_path_is_stored(written, tmp_path, folder):
    place = tmp_path / folder
    files = {f"{folder}/net.py": FILES["home/lab/net.py"], f"{folder}/words.txt": "a"}
    text = (
        f"teacher.family: ssm\nlearner.family: {place}/net.py:Net\nfiles: [{place}/words.txt]\n"
        f"learner.args: {{words: {place}/words.txt, flags: --cache={tmp_path}/home/x}}"
    )
    written(files | {"home/studies/far.yaml": text}, "teacher.family: ssm")
    read = read_study(tmp_path / "home/studies/far.yaml")
    assert tmp_path.name not in stored(read)
    given = {"words": f"{place}/words.txt", "flags": f"--cache={tmp_path}/home/x"}
    assert Spec.of(trial_of(read)).learner.options == given
    restored = restore_folders(hide_folders(read.context.attachments))
    assert [(a.root, a.folder, a.declared) for a in restored.values()] == [
        (a.root, a.folder, a.declared) for a in read.context.attachments.values()
    ]


def test_a_path_that_exists_only_on_a_cluster_is_not_stored(written):
    read = written(FILES, STUDY + "learner.args.out: /lustre/somebody/out")
    assert "somebody" not in stored(read)
    assert Spec.of(trial_of(read)).learner.options == {"out": "/lustre/somebody/out"}


def test_spellings_of_an_absolute_path_in_an_argument_give_one_trial(written, tmp_path):
    (tmp_path / "link").symlink_to("home/lab")
    folders = ("home/lab", "home/lab/../lab", "link")
    texts = (f"{STUDY}learner.args.words: {tmp_path}/{folder}/words.txt" for folder in folders)
    assert len({trial_of(written(FILES, text)).id for text in texts}) == 1


def test_a_stored_study_file_gives_the_same_trials_only_to_its_author(written, monkeypatch):
    read = written(FILES, STUDY + f"learner.args.api_key: {SECRET}")
    assert trial_of(written({}, read.text)).id == trial_of(read).id
    monkeypatch.setattr(placeholders, "_values", {})
    monkeypatch.setenv("XDG_STATE_HOME", "nowhere")
    with pytest.raises(StudyError, match=r"api_key: _secret_\w+ hides .* give yours"):
        written({}, read.text)
    assert written({}, read.text, "learner.args.api_key=mine").cells


def test_a_traceback_keeps_what_a_reader_needs(tmp_path):
    def frame(path):
        return f'File "{path}", line 3'

    paths = ["home/lab/net.py", "home/x/site-packages/torch/nn.py", "home/other/y.py"]
    text = without_private_text(
        " ".join(frame(tmp_path / path) for path in paths), tmp_path / "home/lab"
    )
    assert text == " ".join(map(frame, ["net.py", "site-packages/torch/nn.py", "~/other/y.py"]))
