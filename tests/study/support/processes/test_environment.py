"""Setting variables for a while."""

import os

from study.support.processes.environment import environment


def test_only_the_given_variables_are_restored(monkeypatch):
    monkeypatch.setenv("CHANGED", "before")
    monkeypatch.setenv("OTHER", "before")
    with environment({"CHANGED": "inside", "ADDED": "inside"}):
        assert os.environ["CHANGED"] == os.environ["ADDED"] == "inside"
        os.environ["OTHER"] = "inside"
    assert (os.environ["CHANGED"], os.environ["OTHER"]) == ("before", "inside")
    assert "ADDED" not in os.environ
