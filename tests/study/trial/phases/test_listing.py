"""Finite classes, listed whole, against exact arithmetic."""

import itertools
from collections import Counter, defaultdict
from functools import cache

import numpy as np
import pytest

from study import StudyError
from study.outputs.update import write_tables
from study.report.figures.curves import position_figure
from study.results.results import Results
from study.settings.study_file.study import read_study
from study.settings.trials import Trial
from study.store.folder import Folder
from study.trial import retest, run_stack
from tests.helpers import analysed, checked_trials, made_up_study

T = "data.train_length"
MEMBERS = np.array(list(itertools.product((-1, 0, 1), repeat=8)))
LAMBDA, B, C = MEMBERS[:, :4].reshape(-1, 2, 2), MEMBERS[:, 4:6], MEMBERS[:, 6:]


def trials(seeds=1, **changes):
    study = read_study("finite_class", {"teacher.family": "ssm", T: 2} | changes)
    checked_trials(study)
    return [Trial(cell.settings, seed) for cell in study.cells for seed in range(seeds)]


@cache
def class_listing(family="ssm", length=20):
    changes = {"teacher.family": family, "train.compared_length": length}
    return run_stack(trials(**changes))[0].record.census


def lengths(found):
    return [len(found.worst[kind]) + 1 for kind in found.kinds]


@cache
def responses():
    """C Λ^k B of each member, in whole numbers. Two agree up to T if the first T of these do."""
    powers = [np.linalg.matrix_power(LAMBDA, k) for k in range(20)]
    return np.stack([np.einsum("mi,mij,mj->m", C, power, B) for power in powers], 1)


def sufficient(outputs):
    """By member: the least T at which all that share its first T outputs share the rest."""
    rows, found = [tuple(row) for row in outputs.tolist()], [0] * len(outputs)
    for length in range(len(rows[0]), 0, -1):
        alike = defaultdict(set)
        for row in rows:
            alike[row[:length]].add(row)
        found = [
            length if len(alike[r[:length]]) == 1 else x for r, x in zip(rows, found, strict=True)
        ]
    return found


def test_the_linear_class_of_order_two_has_the_known_counts():
    assert Counter(lengths(class_listing())) == {2: 1777, 3: 2464, 4: 2320}


def test_each_teacher_needs_the_length_that_whole_numbers_give():
    assert lengths(class_listing()) == sufficient(responses())


def test_the_worst_member_fits_and_is_about_the_furthest_that_does():
    """The listing samples its errors, so it may miss the furthest by the sample's noise."""
    found, response = class_listing(), responses().astype(float)
    for teacher in range(0, len(MEMBERS), 37):
        errors, kind = ((response - response[teacher]) ** 2).sum(1), found.kinds[teacher]
        for length, worst in enumerate(found.worst[kind], 1):
            fitting = (response[:, :length] == response[teacher, :length]).all(1)
            assert fitting[worst] and errors[worst] > 0.6 * errors[fitting].max()
            if variance := (response[teacher] ** 2).sum():
                assert 0.5 < found.errors[kind][length - 1] / (errors[worst] / variance) < 2


def test_rounding_that_grows_along_the_sequence_tells_no_members_apart():
    """The oracle stops at length 6, before its own rounding has grown."""
    h, outputs = np.zeros((len(MEMBERS), 2)), []
    for x in (0.47, -0.31, 0.23, -0.43, 0.11, 0.37):
        h = np.tanh(np.einsum("mij,mj->mi", LAMBDA, h) + B * x)
        outputs.append((C * h).sum(1).round(11))
    assert lengths(class_listing("rnn", 40)) == sufficient(np.stack(outputs, 1))


@pytest.fixture(scope="module")
def listed(tmp_path_factory):
    source = read_study("finite_class").cells[0].given | {T: ..., "grid": {T: [1, 2, 3, 4]}}
    source = {key: x for key, x in source.items() if x is not ...} | {"seeds": 8}
    return trained(tmp_path_factory.mktemp("listed"), source)


def trained(root, source):
    results = made_up_study(root, source, lambda *_: None)
    for entry in results.manifest.entries:
        for finished in run_stack(entry.trials()):
            results.folder.write_record(*finished)
    return Results(Folder(results.path))


def test_a_learner_fails_by_identification_just_below_its_teachers_length(listed):
    table = listed.table.query("verdict != 'uninformative'")
    assert (table.convergence == "exact").all() and table.sufficient_length.nunique() > 1
    assert (table.verdict == "generalizes").equals(table[T] >= table.sufficient_length)
    assert set(table.cause.dropna()) == {"identification"}


def test_the_outputs_hold_every_teacher(listed):
    write_tables(listed)
    assert (listed.path / "members.csv").read_text().count("\n") == 6562
    row = listed.members.iloc[6000]
    assert MEMBERS[6000].tolist() == [1, 1, -1, 1, -1, -1, 1, -1]
    assert row.weights == (
        "mixers.0.Lambda.weight=[[1, 1], [-1, 1]] mixers.0.B.weight=[[-1], [-1]] "
        "rho.0.layers.0.weight=[[1, -1]]"
    )
    assert (responses()[row.worst_at_1, 0], row.sufficient_length) == (
        0,
        lengths(class_listing())[6000],
    )
    said = "1,777 need T = 2, 2,464 need T = 3 and 2,320 need T = 4"
    assert any(said in finding for finding in analysed(listed).findings)


def test_a_listed_learner_can_be_tested_again():
    (finished,) = run_stack(made := trials())
    again = retest(made[0], finished).test["error"]
    assert again.tolist() == finished.record.measurements.test["error"].tolist()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"teacher.state_dim": 3}, r"a class of 3\^15 members, above the 100,000"),
        ({"learner.weight_step": None}, "only a finite class"),
        ({"learner.state_dim": 1}, "a teacher that is in it"),
        ({"data.label_noise": 0.1}, "data.label_noise: a listing compares members on clean"),
        ({"train.compared_length": 2}, "must exceed the training length"),
        ({"train.hidden_weight": 1}, "applies only .* where train.optimizer is soap or adamw"),
    ],
)
def test_a_class_that_cannot_be_listed_is_refused_with_the_cause(changes, message):
    with pytest.raises(StudyError, match=message):
        trials(**changes)


def test_settings_of_a_descent_are_accepted_and_change_nothing():
    assert trials(**{"train.steps": 5, "train.lr": [0.1, 0.2]}) == trials()


def test_a_setting_of_a_descent_cannot_be_searched():
    with pytest.raises(StudyError, match=r"train\.lr: applies only where train\.optimizer"):
        read_study("finite_class", {"search": {"train.lr": {"low": 0.01, "high": 0.1}}})


def test_a_length_that_the_comparison_may_have_cut_off_is_flagged(tmp_path):
    source = read_study("finite_class").cells[0].given | {"train.compared_length": 3, "seeds": 1}
    results = trained(tmp_path, source)
    assert "the true ones may be larger" in results.caveats[0]
    assert "4,784 need T = 3 or more" in analysed(results).findings[-2]


def test_a_teacher_with_constant_labels_does_not_erase_the_median_curves(listed):
    assert "uninformative" in set(listed.table.verdict)
    (view,) = analysed(listed).views
    lines = position_figure(view).figure.axes[0].lines
    marks = [line.get_ydata()[0] for line in lines if line.get_marker() == "o"]
    assert len(marks) == 4 and np.isfinite(marks).all()
