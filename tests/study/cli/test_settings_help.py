"""The `settings` command, and the page of the docs that it prints."""

import pytest

from study import StudyError
from study.cli.settings_help import find_keys, markdown, print_settings
from study.support.display import Display
from study.support.imports import ROOT


def test_the_page_of_settings_is_what_the_source_gives():
    hint = "run: capacity-study settings --markdown > docs/settings.md"
    assert (ROOT / "docs" / "settings.md").read_text() == markdown(), hint


@pytest.mark.parametrize(
    ("word", "first"),
    [
        ("LR", "train.lr"),
        ("T", "data.train_length"),
        ("learning rate", "train.lr"),
        ("state-dim", "teacher.state_dim"),
        ("rope", "teacher.positions"),
    ],
)
def test_a_key_is_found_by_its_name_its_meaning_or_a_value(word, first):
    assert find_keys(word)[0].name == first


def test_a_word_that_finds_nothing_gets_the_nearest_key():
    with pytest.raises(StudyError, match=r"did you mean train\.steps"):
        print_settings("train.stesp", Display(quiet=True))
