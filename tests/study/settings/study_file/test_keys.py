"""Every key of a study file has a description, which comes from its declaration."""

from study.settings.schema import SETTINGS
from study.settings.study_file.keys import all_keys


def test_every_setting_that_a_study_can_give_is_described():
    names = {key.name for key in all_keys()}
    assert names >= {key for key, setting in SETTINGS.items() if not setting.derived}


def test_every_declaration_has_a_docstring():
    """Without one, a key's meaning is only its label."""
    assert [key.name for key in all_keys() if key.meaning == key.label] == []


def test_every_computed_default_is_described():
    assert [key.name for key in all_keys() if "function" in key.default] == []
