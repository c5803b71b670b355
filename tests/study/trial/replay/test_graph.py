"""When a graph takes a tape's place. A CPU has no graphs, so functions stand in for them."""

import pytest
import torch

from study.trial import run_stack
from study.trial.phases.descent import ROUND
from study.trial.replay import replayer
from study.trial.replay.tape import Tape
from tests.helpers import trial


@pytest.mark.parametrize(("kind", "uses"), [("right", ROUND), ("wrong", 1), ("refused", 0)])
def test_a_graph_serves_only_if_it_changes_no_bit(kind, uses, monkeypatch):
    trials = [trial("rnn", seed, {"train.steps": ROUND + 2}) for seed in (0, 1)]
    expected, used = [finished.weights for finished in run_stack(trials)], []

    def as_graph(tape):
        def graph():
            used.append(tape.play())
            if kind == "wrong":
                tape.play()

        tape.play()  # as the real one does, to see whether it waits
        return None if kind == "refused" else graph

    monkeypatch.setattr(Tape, "is_on_gpu", lambda tape: True)
    monkeypatch.setattr(replayer, "as_graph", as_graph)
    assert [finished.weights for finished in run_stack(trials)] == expected
    assert len(used) == uses


def test_a_tape_notes_its_generators_and_any_work_of_the_cpu():
    x, source = torch.zeros(3), torch.Generator().manual_seed(1)
    with Tape() as tape:
        x.uniform_(generator=source)
    assert [each.initial_seed() for each in tape.generators] == [1]
    assert tape.devices == {x.device} and not tape.is_on_gpu()
