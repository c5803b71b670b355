"""The order of a run's steps."""

import pytest

from study.preflight.costs import Costs


def test_an_interruption_while_costs_are_measured_leaves_the_earlier_manifest(run, monkeypatch):
    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    manifest = run({"train.steps": 5}).path / "manifest.json"
    before = manifest.read_bytes()
    monkeypatch.setattr(Costs, "of", interrupt)
    with pytest.raises(KeyboardInterrupt):
        run({"train.steps": 6})
    assert manifest.read_bytes() == before
