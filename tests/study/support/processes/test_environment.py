"""The variables of this process and its children."""

import os
import subprocess
import sys

import pytest

from study.support.imports import ROOT
from study.support.processes.environment import environment, python_path


def test_only_the_given_variables_are_restored(monkeypatch):
    monkeypatch.setenv("CHANGED", "before")
    monkeypatch.setenv("OTHER", "before")
    with environment({"CHANGED": "inside", "ADDED": "inside"}):
        assert os.environ["CHANGED"] == os.environ["ADDED"] == "inside"
        os.environ["OTHER"] = "inside"
    assert (os.environ["CHANGED"], os.environ["OTHER"]) == ("before", "inside")
    assert "ADDED" not in os.environ


@pytest.mark.parametrize(("name", "ours"), [("study", True), ("models", False)])
def test_a_child_finds_our_study_and_the_users_other_modules(tmp_path, monkeypatch, name, ours):
    (tmp_path / f"{name}.py").touch()
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    find = f"import importlib.util; print(importlib.util.find_spec('{name}').origin)"
    env = os.environ | {"PYTHONPATH": python_path()}
    found = subprocess.check_output([sys.executable, "-P", "-c", find], env=env, text=True)
    assert found.strip() == str(ROOT / name / "__init__.py" if ours else tmp_path / f"{name}.py")
