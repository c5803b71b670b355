import json

import pytest

from study.store import output_files
from study.store.output_files import OutputFiles


def replace(folder, files):
    OutputFiles(folder, "group").replace(files, (warnings := []).append, "source")
    return warnings


def kept(folder):
    return sorted((x.name, x.read_text()) for x in folder.glob("edited/**/*") if x.is_file())


def test_our_own_files_are_replaced_or_removed_without_a_word(tmp_path):
    replace(tmp_path, {"a": "1", "figures/b": "2"})
    assert replace(tmp_path, {"a": "3"}) == []
    assert ((tmp_path / "a").read_text(), (tmp_path / "figures/b").exists()) == ("3", False)


@pytest.mark.parametrize("later", [{"a": "1"}, {"a": "2"}, {"a": None}, {}], ids=str)
def test_each_edit_is_kept_whatever_takes_its_place(tmp_path, later):
    for edit in ("first edit", "second edit"):
        replace(tmp_path, {"a": "1"})
        (tmp_path / "a").write_text(edit)
        assert not OutputFiles(tmp_path, "group").holds("source")
        (warning,) = replace(tmp_path, later)
    assert warning.startswith("a may hold changes of yours") and warning.endswith("_2")
    assert kept(tmp_path) == [("a", "first edit"), ("a", "second edit")]


def test_a_file_of_unknown_origin_is_kept_unless_it_is_what_we_write(tmp_path):
    for name in "abcd":
        (tmp_path / name).write_text("theirs")
    replace(tmp_path, {"a": "ours", "b": None, "c": "theirs"})
    assert kept(tmp_path) == [("a", "theirs"), ("b", "theirs")]
    assert (tmp_path / "d").exists()


def test_writing_that_is_cut_short_is_neither_current_nor_taken_for_an_edit(tmp_path, monkeypatch):
    replace(tmp_path, {"a": "1", "b": "1"})
    write = output_files.write_atomically
    with monkeypatch.context() as patch:
        patch.setattr(
            output_files, "write_atomically", lambda p, x: 1 / (p.name != "b") and write(p, x)
        )
        with pytest.raises(ZeroDivisionError):
            replace(tmp_path, {"a": "2", "b": "2"})
    assert not OutputFiles(tmp_path, "group").holds("source")
    assert replace(tmp_path, {"a": "3", "b": "3"}) == []


def test_a_listing_cannot_lead_out_of_its_folder(tmp_path):
    (outside := tmp_path / "outside").write_text("mine")
    (folder := tmp_path / "study").mkdir()
    listing = {"checksums": {"../outside": [], str(outside): []}}
    (folder / ".written-group").write_text(json.dumps(listing))
    assert replace(folder, {}) == []
    assert outside.read_text() == "mine"
