import pytest

from study.store import cache
from study.store.cache import Cache


@pytest.fixture
def folder(tmp_path):
    written = Cache(tmp_path, "name")
    for trial_id, value in {"a": b"one\ntwo", "b": b"", "dropped": b"three"}.items():
        written.put(trial_id, "source", value)
    written.save({"a", "b"})
    return tmp_path


def test_a_value_serves_only_its_source_and_only_while_its_trial_is_kept(folder):
    read = Cache(folder, "name")
    assert [read.get(i, "source") for i in ("a", "b", "dropped")] == [b"one\ntwo", b"", None]
    assert read.get("a", "other source") is None


def test_a_file_in_which_any_byte_has_changed_is_not_used(folder):
    content = (path := folder / cache.CACHE / "name").read_bytes()
    for i, byte in enumerate(content):
        for harmed in (content[:i], content[:i] + bytes([byte ^ 1]) + content[i + 1 :]):
            path.write_bytes(harmed)
            assert Cache(folder, "name").get("a", "source") is None


def test_a_file_of_other_code_is_not_used(folder, monkeypatch):
    monkeypatch.setattr(cache, "package_digest", lambda: "another")
    assert Cache(folder, "name").get("a", "source") is None


def test_a_folder_that_cannot_hold_the_file_goes_without(tmp_path):
    (tmp_path / cache.CACHE).write_text("in the way")
    (unwritten := Cache(tmp_path, "name")).put("a", "source")
    unwritten.save({"a"})
    assert Cache(tmp_path, "name").get("a", "source") is None
