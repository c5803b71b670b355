from study.scheduling.stacks import WORKER_GIGABYTES, fit_in_memory, group_into_stacks
from study.settings.study_file.resources import Resources
from tests.helpers import trial


def test_every_trial_is_in_one_stack_and_stacks_are_of_one_shape_longest_first():
    trials = [
        trial(family, seed, {"train.steps": steps, "train.lr": lr})
        for family in ("ssm", "rnn")
        for steps in (10, 1000)
        for lr in (0.1, 0.2)
        for seed in range(9)
    ]
    stacks = group_into_stacks(trials, Resources(), on_gpu=False, slots=2)
    assert sorted(made.id for stack in stacks for made in stack) == sorted(
        made.id for made in trials
    )
    assert all(len({made.shape for made in stack}) == 1 for stack in stacks)
    assert [len(stack) for stack in stacks] == [9] * 8
    assert [stack[0].settings["train.steps"] for stack in stacks] == [1000] * 4 + [10] * 4
    assert [
        len(stack) for stack in group_into_stacks(trials, Resources(), on_gpu=True, slots=1)
    ] == [18] * 4


def test_stacks_split_to_fill_idle_cores_unless_their_size_is_set():
    trials = [trial(seed=seed) for seed in range(5)]
    assert len(group_into_stacks(trials, Resources(), False, slots=4)) == 4
    assert len(group_into_stacks(trials, Resources(), False, slots=64)) == 5
    assert len(group_into_stacks(trials, Resources(stack=5), False, slots=4)) == 1


def test_memory_must_hold_the_largest_stacks_that_could_run_at_once():
    limit = 3 + 2 + 2 * WORKER_GIGABYTES
    assert fit_in_memory([1, 3, 1, 2], slots=2, gigabytes=limit)
    assert not fit_in_memory([1, 3, 1, 2], slots=3, gigabytes=limit)
    assert not fit_in_memory([3, 1, 2.1], slots=2, gigabytes=limit)
