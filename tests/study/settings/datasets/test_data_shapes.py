"""A data set in any published shape gives the trial of its clean TSV."""

import gzip
import itertools
import json

import jsonschema
import pytest

from study import StudyError
from study.settings.spec import Spec
from study.settings.study_file.json_schema import json_schema
from study.settings.trials import Trial


def rows_of(*lengths):
    words = (word for n in lengths for word in itertools.product("ab", repeat=n))
    return [(" ".join(word), "TRUE" if word.count("a") % 2 else "FALSE") for word in words]


def lines(pattern, rows):
    return "".join(pattern.format(a, b, a.replace(" ", "")) + "\n" for a, b in rows)


def tsv(rows):
    return "input\ttarget\n" + lines("{0}\t{1}", rows)


def as_objects(rows):
    return [{"id": i, "source": a.split(), "target": b} for i, (a, b) in enumerate(rows)]


PARTS = {"": rows_of(0, 1, 2, 4), "validation_": rows_of(3), "test_": rows_of(5)}
LEARNER = "learner.family: gru\n"
# Each has the ending of its files, their content, and the settings that it needs.
SHAPES = {
    "SCAN": ("txt", lambda rows: lines("IN: {0} OUT: {1}", rows), ""),
    "COGS": ("tsv", lambda rows: lines("{0}\t{1}\tin_distribution", rows), "columns: [1, 2]"),
    "lookup tables": ("tsv", lambda rows: lines("{0}\t{1}\t0 1 2", rows), "columns: [1, 2]"),
    "ListOps": ("tsv", lambda rows: "Source\tTarget\n" + lines("{0}\t{1}", rows), ""),
    "MLRegTest": ("txt", lambda rows: lines("{2}\t{1}", rows[::-1]), "tokens: characters"),
    "no header": ("tsv", lambda rows: lines("{0}\t{1}", rows), ""),
    "CSV without a header": ("csv", lambda rows: lines("{0},{1}", rows), ""),
    "other names": ("csv", lambda rows: "Odd,W\n" + lines("{1},{0}", rows), "columns: [w, odd]"),
    "gzip": ("tsv.gz", lambda rows: gzip.compress(tsv(rows).encode()), ""),
    "JSON array": ("json", lambda rows: json.dumps(as_objects(rows), indent=1), ""),
}


def only_trial(read):
    (cell,) = read.cells
    return Trial(cell.settings, 0).with_attachments(read.context.attachments)


def computes(made):
    split = Spec.of(made).task.split
    return made.id, split.words, split.training, split.fit, split.test


@pytest.fixture
def shaped(written):
    def shaped(ending, content, settings="", parts=PARTS):
        files = {f"{part}set.{ending}": content(rows) for part, rows in parts.items()}
        named = ", ".join(f"{part}file: {part}set.{ending}" for part in parts)
        return computes(only_trial(written(files, f"{LEARNER}data: {{{named}, {settings}}}")))

    return shaped


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_gives_the_trial_of_the_clean_file(shaped, shape):
    assert shaped(*SHAPES[shape]) == shaped("tsv", tsv)


@pytest.mark.parametrize(("inputs", "targets"), [("src", "tgt"), ("tok", "txt")])
def test_targets_in_a_second_file_give_the_trial_of_the_clean_file(
    written, shaped, inputs, targets
):
    files, text = {}, LEARNER
    for part, rows in PARTS.items():
        files[f"{part}set.{inputs}"] = lines("{0}", rows)
        files[f"{part}set.{targets}"] = lines("{1}", rows) + "\n"
        text += f"data.{part}file: {part}set.{inputs}\n"
        text += f"data.{part}target_file: {part}set.{targets}\n"
    assert computes(only_trial(written(files, text))) == shaped("tsv", tsv)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        (["data.target_file=short"], "in has 3 lines, and .*short has 2"),
        (["data.target_file=gone"], "data.target_file: gone cannot be read"),
        (["data.test_file=in"], "name the file of their targets with data.test_target_file"),
    ],
)
def test_inputs_without_their_targets_are_refused(written, monkeypatch, tmp_path, changes, cause):
    monkeypatch.chdir(tmp_path)
    files = {"in": "a\na b\na b b\n", "out": "x\ny\nx\n", "short": "x\ny\n"}
    with pytest.raises(StudyError, match=cause):
        written(files, LEARNER + "data: {file: in, target_file: out}", *changes)


def test_unspaced_targets_that_are_no_class_labels_are_split_too(shaped):
    parts = {part: [(a, a[::-1]) for a, _ in rows if a] for part, rows in PARTS.items()}
    unspaced = ("tsv", lambda rows: lines("{0}\t{1}", rows).replace(" ", ""))
    assert shaped(*unspaced, "tokens: characters", parts) == shaped("tsv", tsv, parts=parts)


def test_target_tokens_overrules_the_guess(shaped):
    _, words, *_ = shaped(*SHAPES["MLRegTest"][:2], "tokens: characters, target_tokens: characters")
    assert words == sorted(set("abTRUEFALSE"))


def test_the_digest_follows_the_examples_and_not_their_file(written):
    def digest(rows):
        read = written({"s.tsv": tsv(rows)}, LEARNER + "data: {file: s.tsv, held_out: 0}")
        return read.cells[0].settings["data.file_digest"]

    rows = [("a", "7"), ("a b", "é")]
    assert digest(rows) == digest(rows[::-1]) == "8c31ab6247ab40ec"
    assert digest([("a", "007"), rows[1]]) != digest(rows)


@pytest.mark.parametrize(
    ("header", "first", "other"), [("true", "before\tafter\n", ""), ("false", "", tsv([]))]
)
def test_a_file_that_contradicts_the_header_setting_is_refused(written, header, first, other):
    files = {
        "s.tsv": first + lines("{0}\t{1}", rows_of(1, 2, 3)),
        "t.tsv": other + lines("{0}\t{1}", rows_of(4)),
    }
    with pytest.raises(StudyError, match=r"t\.tsv:1: data\.header holds for all files"):
        written(files, LEARNER + f"data: {{file: s.tsv, test_file: t.tsv, header: {header}}}")


WIDE = {"s.tsv": lines("{0}\t{1}\t{0} {0}", rows_of(1, 2, 3))}
READ = LEARNER + "data: {file: s.tsv, held_out: 0}\n"


@pytest.mark.parametrize(
    ("text", "overrides"),
    [
        ("data.columns: [1, 3]", []),
        ("grid: {data.columns: [1, 3]}", []),
        ("", ["data.columns=[1,3]"]),
        ("data.columns: [1, 2]", ["data.columns=1,3"]),
    ],
)
def test_a_pair_of_columns_is_one_value(written, text, overrides):
    made = only_trial(written(WIDE, READ + text, *overrides))
    assert made.settings["data.columns"] == "[1, 3]"
    assert Spec.of(made).task.split.training[0] == ("a", "a a")


def test_one_file_that_is_read_in_two_ways_gives_two_data_sets(written):
    read = written(WIDE, READ, "data.columns=[[1, 2], [1, 3]]")
    trials = [
        Trial(cell.settings, 0).with_attachments(read.context.attachments) for cell in read.cells
    ]
    assert read.axes == ["data.columns"] and trials[0].id != trials[1].id
    assert [Spec.of(x).task.split.training[0] for x in trials] == [("a", "TRUE"), ("a", "a a")]


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ("[0, 1]", "fields are counted from 1"),
        ("[1, 1]", "need a field each"),
        ("[1, 2, 3]", "expected two names or numbers"),
        ("[1, 4]", "asks for field 4, and there are 3"),
        ("[source, target]", "no header names the fields source and target"),
    ],
)
def test_columns_that_the_file_does_not_have_are_refused(written, columns, cause):
    with pytest.raises(StudyError, match=cause):
        written(WIDE, READ + f"data.columns: {columns}")


def test_the_schema_takes_a_pair_of_columns_as_a_value_and_pairs_as_an_axis():
    valid = jsonschema.Draft7Validator(json_schema()).is_valid
    assert valid({"data": {"columns": ["a", 2]}, "grid": {"data.columns": [[1, 2], [1, 3]]}})
    assert not valid({"data": {"columns": [1, 2, 3]}})
