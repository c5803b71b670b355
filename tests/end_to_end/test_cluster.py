"""A real cluster of two nodes on loopback, through the real Jobs API."""

import re
import shutil
import signal
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import study
from study.results.by_trial.outcomes import outcome
from study.settings.study_file.study import read_study
from study.settings.trials import Trial
from study.support.imports import ROOT
from study.trial import run_stack
from tests.end_to_end.harness import assert_whole, has_ended, nodes, records, write_study
from tests.end_to_end.heads import head


@pytest.fixture(scope="module")
def cluster(sandbox, gate):
    def start(scratch, port):
        return [sys.executable, Path(__file__).with_name("two_nodes.py"), scratch, port]

    with head(sandbox, start, "ready", gate.env) as cluster:
        yield cluster


def test_a_user_without_the_token_is_told_how_to_get_it(sandbox, cluster):
    env = {"HOME": str(sandbox.path)}
    stranger = sandbox.cli("submit", "smoke", "--address", cluster.address, env=env)
    assert "RAY_AUTH_TOKEN" in stranger.finish(2)


@pytest.fixture(scope="module")
def refused(cluster):
    return cluster.ask("submit", "smoke", "resources.gpus=1").finish(2)


def test_a_request_that_no_node_can_meet_is_refused(refused):
    assert "\nerror: resources: " in refused
    assert "no node can give that" in refused


def test_status_quotes_why_a_job_failed(cluster, refused):
    assert re.match(r"smoke: failed .*no node can", cluster.ask("status", "smoke").finish())


@pytest.fixture(scope="module")
def stopped(cluster):
    """What the commands said while a study of endless trials ran, and when it was stopped."""
    cluster.ask("submit", "smoke", "name=tiny", "train.steps=10000000", "--detach").finish()
    again = cluster.ask("submit", "smoke", "name=tiny").finish(2)
    cluster.ray.wait_until(cluster.ray.workers, "a worker")
    status = cluster.ask("status").finish()
    return SimpleNamespace(again=again, status=status, stop=cluster.ask("stop", "tiny").finish())


def test_a_running_study_cannot_be_submitted_again(stopped):
    assert "already running" in stopped.again


def test_status_shows_a_running_study_with_its_progress(stopped):
    assert re.search(r"tiny: running .*(Training 8 learners|0/8 done)", stopped.status)


def test_stop_ends_a_running_study(stopped):
    assert "tiny: stopped" in stopped.stop


def unpack_anew(cluster):
    """As a node does that shares the head's temporary folder: the same files, in a new folder."""
    folders = list(cluster.logs.parent.glob("runtime_resources/working_dir_files/_ray_pkg_*/"))
    assert folders
    for folder in folders:
        copy = shutil.copytree(folder, folder.with_name("copy"))
        old = folder.rename(folder.with_name("old"))
        copy.rename(folder)
        shutil.rmtree(old)


@pytest.fixture(scope="module")
def finished(sandbox, cluster, gate, stopped):
    """A study of the stopped one's name, during which the job's folder and a node were lost."""
    own = Path(shutil.copy(ROOT / "examples" / "gru.py", sandbox.path))
    grid = [
        {"learner.width": list(range(2, 21)), "train.steps": 300},
        {"learner.family": f"{own.name}:GRU"},
    ]
    file = write_study(sandbox.path, grid=grid, seeds=2)
    on_head = cluster.results / "tiny"
    with gate.closed():
        submit = cluster.ask("submit", file)
        gate.let_through(submit, 2)  # A node has room for one stack.
        submit.wait_until(lambda: len(nodes(on_head)) == 2, "records from both nodes")
        workers = gate.held(submit, 2)
        unpack_anew(cluster)
        cluster.ray.process.send_signal(signal.SIGUSR1)
        submit.wait_until(lambda: any(map(has_ended, workers)), "the lost node's worker to end")
        kept = records(on_head)
    assert len(kept) < 40
    return SimpleNamespace(file=file, on_head=on_head, kept=kept, output=submit.finish())


def test_a_study_outlasts_a_lost_node(finished):
    assert "a worker was lost" in finished.output
    assert "\nOf 40 learners" in finished.output
    assert records(finished.on_head).items() >= finished.kept.items()
    assert_whole(finished.on_head, 40)


def test_a_lost_node_takes_one_line(finished):
    (line,) = re.findall(r"(?im)^.*(?:warning|raylet|traceback|dead).*", finished.output)
    assert re.match(r"warning: a worker was lost on the node \S+ \(\w{12}\);", line)


def test_status_quotes_the_finding_of_a_finished_study(cluster, finished):
    assert re.match(r"tiny: succeeded .*Of 40 learners", cluster.ask("status", "tiny").finish())


@pytest.fixture(scope="module")
def fetched(sandbox, cluster, finished):
    assert "40 new records" in cluster.ask("fetch", "tiny").finish()
    return sandbox.path / "results" / "tiny"


def test_fetch_brings_every_record_and_writes_the_outputs(finished, fetched):
    assert records(fetched) == records(finished.on_head)
    assert (fetched / "report.html").exists()
    assert_whole(fetched, 40)


def test_the_token_is_in_no_output(cluster, finished, fetched):
    assert cluster.token not in finished.output + (fetched / "report.html").read_text()


def test_the_cluster_computes_what_this_machine_does(finished, fetched):
    table, plan = study.load(fetched).table.set_index("id"), read_study(finished.file)
    for cell in plan.cells[::-4]:
        ((record, _),) = run_stack(
            [Trial(cell.settings, 1).with_attachments(plan.context.attachments)]
        )
        local = outcome(record, cell.settings)
        for column in ("fit_nmse", "extrapolation_nmse", "r2"):
            assert table.loc[record.id, column] == pytest.approx(local[column], rel=1e-3)


DECLARING = """
files: [symbols.txt]
learner: {family: gru, capacity: 4, blocks: 1}
train: {steps: 20}
grid:
  - {data.file: runs.tsv}
  - {data.task: "task.py:Task", data.train_length: 3, eval.sequences: 16}
seeds: 1
"""
TASK = """
class Task:
    def __init__(self):
        self.symbols = int(open("symbols.txt").read())
        print("symbols:", self.symbols)

    def sample(self, length, rng):
        return rng.integers(self.symbols, size=length), [0]
"""


@pytest.fixture(scope="module")
def brought(sandbox, cluster, fetched):
    """A study whose files are deleted as soon as it is sent."""
    (folder := sandbox.path / "mine").mkdir()
    shutil.copy(ROOT / "examples" / "runs.tsv", folder)
    for name, text in {"own.yaml": DECLARING, "task.py": TASK, "symbols.txt": "7"}.items():
        (folder / name).write_text(text)
    cluster.ask("submit", folder / "own.yaml", "--detach").finish()
    shutil.rmtree(folder)
    cluster.ask("status", "own", "--follow").finish()
    cluster.ask("fetch", "own").finish()
    return study.load(sandbox.path / "results" / "own")


def test_a_data_set_and_a_declared_file_travel_there_and_back(brought):
    assert_whole(brought.path, 2)
    again = study.evaluate(brought.path, quiet=True)
    assert again.token_accuracy.tolist() == brought.table.token_accuracy.tolist()


def test_fetch_brings_what_the_users_code_printed(brought):
    assert (brought.path / "logs" / f"{brought.table.id[1]}.log").read_text() == "symbols: 7\n"
