import json

import pytest

from study import StudyError
from study.results.results import Results
from study.store import formats
from study.store.folder import Folder
from tests.helpers import made_up_record, made_up_study, trial


@pytest.fixture
def results(tmp_path):
    return made_up_study(tmp_path, {"teacher.family": "ssm"}, lambda *_: "generalizes")


def test_a_record_is_strict_json_even_with_infinite_errors():
    def refuse(constant):
        raise AssertionError(constant)

    stored = json.loads(made_up_record(trial(), far=float("inf")).dump(), parse_constant=refuse)
    assert stored["measurements"]["test"]["error"][-1] == "Infinity"


@pytest.mark.parametrize(
    "damage",
    [lambda b: b[: len(b) // 2], lambda b: b"", lambda b: b"[]", lambda b: b'{"format": 1}'],
)
def test_a_damaged_record_is_named_left_out_and_kept(results, damage):
    path = results.folder.record_path(results.rows[0]["id"])
    path.write_bytes(damaged := damage(path.read_bytes()))
    again = Results(Folder(results.path))
    assert (len(again.rows), again.missing) == (2, 1)
    assert f"{path.name} is damaged and left out." in again.caveats
    again.folder.set_aside(path.stem)
    (target,) = results.path.glob("damaged/*.json")
    assert (target.read_bytes(), path.exists()) == (damaged, False)


def test_a_record_from_a_newer_format_is_refused_by_name_and_left_untouched(results):
    path = results.folder.record_path(results.rows[0]["id"])
    path.write_text(newer := json.dumps({"format": formats.FORMAT + 1, "anything": 1}))
    with pytest.raises(StudyError, match=f"{path.name}: written in format 2"):
        Results(Folder(results.path))
    assert path.read_text() == newer


def test_a_record_from_before_a_correction_is_flagged(results):
    record = results.records[results.rows[0]["id"]].model_copy(update={"numerics": 0})
    results.folder.write_record(record, b"")
    assert "1 records predate a correction" in Results(Folder(results.path)).caveats[0]


def test_a_second_writer_is_refused_until_the_first_is_done(results):
    second = Folder(results.path)
    with results.folder.lock(), pytest.raises(StudyError, match="already running"), second.lock():
        pass
    (partial := results.path / "records" / f".{'0' * 32}.partial").write_text("{")
    (theirs := results.path / ".download.partial").write_text("mine")
    with second.lock():
        assert (partial.exists(), theirs.exists()) == (False, True)


def test_the_results_root_is_told_from_a_study(results):
    with pytest.raises(StudyError, match=r"holds no study; name one of .*study"):
        Folder(results.path.parent).manifest()


def test_a_refused_study_leaves_the_earlier_manifest(results):
    folder, other = results.folder, results.manifest.model_copy(update={"entries": []})

    def refused():
        with folder.restore_manifest_unless(lambda: False):
            folder.write_manifest(other)
            raise StudyError("no node can give that")

    with pytest.raises(StudyError):
        refused()
    assert folder.manifest().entries
