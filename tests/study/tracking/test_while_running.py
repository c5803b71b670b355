"""What a user saves in MLflow after a study has read its runs, and before it writes them."""

from study.tracking.annotations import NAME, NOTE
from study.tracking.target import Target
from study.tracking.tracker import Tracker
from tests.helpers import made_up_study
from tests.study.tracking.test_annotations import SOURCE, annotate, assert_annotated, sync


def running_again(root, source=SOURCE, axes=None):
    """Start the study's tracker, have it read the runs, and return the call that ends the study."""
    results = made_up_study(root, source, lambda *_: "fits_only")
    tracker = Tracker(Target(root), results.folder, "study", axes or results.manifest.axes)
    assert tracker.experiment_id and tracker._mirror.experiment.runs

    def finish():
        assert tracker.sync(results, ["Another finding."]) is None

    return finish


def current(client, run):
    """Return the one run that now stands for the trial of `run`."""
    search = f"tags.trial_id = '{run.data.tags['trial_id']}'"
    (found,) = client.search_runs([run.info.experiment_id], search)
    return found


def test_the_summary_keeps_a_note_and_a_name_beside_its_new_findings(root):
    client, summary, _ = sync(root)
    finish = running_again(root)
    annotate(client, summary)
    finish()
    assert_annotated(summary := client.get_run(summary.info.run_id))
    assert summary.data.tags[NOTE] == "Ask about *this*.\n\n- Another finding."


def test_a_run_that_is_replaced_hands_on_its_note_tag_and_name(root):
    client, _, run = sync(root)
    finish = running_again(root, SOURCE | {"eval.tolerance": 0.9})
    annotate(client, run)
    finish()
    assert_annotated(new := current(client, run))
    assert new.info.run_id != run.info.run_id


def test_a_run_that_other_axes_would_rename_keeps_the_name_that_it_was_given(root):
    client, _, run = sync(root)
    finish = running_again(root, axes=["learner.width"])
    annotate(client, run)
    finish()
    assert_annotated(current(client, run))


def test_a_tag_that_was_deleted_does_not_come_back_with_the_next_run(root):
    client, _, run = sync(root)
    annotate(client, run)
    finish = running_again(root, SOURCE | {"eval.tolerance": 0.9})
    client.delete_tag(run.info.run_id, "paper")
    finish()
    assert "paper" not in current(client, run).data.tags


def test_a_run_that_was_made_twice_keeps_what_was_saved_on_either(root):
    client, _, run = sync(root)
    annotate(client, run)
    twin = {name: run.data.tags[name] for name in ("trial_id", "given_name", NAME)}
    client.create_run(run.info.experiment_id, tags=twin | {NOTE: "And this."})
    _, _, kept = sync(root)
    assert_annotated(kept)
    assert kept.data.tags[NOTE].endswith("And this.")


def test_findings_that_an_open_editor_saves_again_are_not_taken_for_the_users(root):
    client, summary, _ = sync(root)
    sync(root, findings=["Another finding."])
    annotate(client, summary)  # with the text from before
    _, summary, _ = sync(root, findings=["A third finding."])
    assert summary.data.tags[NOTE] == "Ask about *this*.\n\n- A third finding."
