"""Studies on a real SLURM of several hosts, from submission to the report."""

import json
import re
import stat
from types import SimpleNamespace

import pandas as pd
import pytest

from tests.end_to_end.gate import GATE_CODE
from tests.end_to_end.harness import assert_whole, mlflow_runs, nodes, numbers, records

AWKWARD = "a b $(touch pwned) `touch pwned`; 'x' \"y\" %j é"
# As on a network file system without locks. SQLite's own would fail there too, or be ignored.
WITHOUT_LOCKS = """
import errno, fcntl

def refuse(*_):
    raise OSError(errno.ENOLCK, os.strerror(errno.ENOLCK))

def keep_sqlite_away(event, arguments):
    assert event != "sqlite3.connect" or "/pair/" not in str(arguments[0])

fcntl.flock = fcntl.lockf = refuse
sys.addaudithook(keep_sqlite_away)
"""


@pytest.fixture(scope="module")
def plain(sandbox, cluster, file):
    """A study with awkward text everywhere, and with its driver and workers on different nodes."""
    options = "--sbatch", '-w two --comment="$(touch pwned)"', "--driver-sbatch", "-w one"
    submit = cluster.cli(
        "submit", file, f"name={AWKWARD}", "--out", AWKWARD, "--workers=2", *options
    )
    output = submit.finish()
    cluster.assert_idle()
    return SimpleNamespace(output=output, folder=sandbox.path / AWKWARD / AWKWARD)


def test_one_command_gives_the_report_and_the_numbers_of_a_local_run(plain, local):
    assert "\nOf 6 learners" in plain.output and (plain.folder / "report.html").exists()
    assert_whole(plain.folder, 6)
    pd.testing.assert_frame_equal(numbers(plain.folder), local, check_exact=True)


def test_the_libraries_say_nothing(plain):
    assert not re.search(r"(?i)\bray\b|lightning|srun|warning|error:", plain.output)


def test_the_users_text_stays_text(sandbox, plain):
    assert not list(sandbox.path.rglob("pwned"))


def test_only_the_logs_outlast_the_jobs(plain):
    (jobs,) = (plain.folder.parent / ".slurm").iterdir()
    assert {path.suffix for path in jobs.iterdir()} == {".log"}


def test_status_quotes_the_finding(cluster, plain):
    assert f"{AWKWARD}: succeeded. Of 6 learners" in cluster.cli("status").finish()


def test_fetch_copies_the_study_to_another_folder(sandbox, cluster, plain):
    assert "6 new records" in cluster.cli("fetch", AWKWARD, "--out", "home").finish()
    assert records(sandbox.path / "home" / AWKWARD) == records(plain.folder)


@pytest.fixture(scope="module")
def pair(sandbox, cluster, gate, file):
    """Two studies train at once on one node, where locks fail, and the first is stopped."""
    seen, root, node = SimpleNamespace(), sandbox.path / "pair", cluster.nodes[0]
    env = gate.env | {"RAY_ADDRESS": "127.0.0.1:1", "RAY_AUTH_MODE": "disabled"}
    env |= sandbox.at_startup(GATE_CODE + WITHOUT_LOCKS)

    def submit(name, cores, *more):
        options = "--out", root, "--workers=1", f"--sbatch=-w one -c {cores}"
        return cluster.cli("submit", file, f"name={name}", *options, *more, env=env)

    with gate.closed():
        first, second = submit("first", 1, "--detach"), submit("second", 2)
        gate.held(second, 3)
        seen.again = submit("first", 1).finish(2)
        seen.rival = cluster.login.cli("run", file, "name=first", "--out", root, env=env).finish(2)
        seen.status = cluster.cli("status", "first").finish()
        seen.fetched = cluster.cli("fetch", "first", "--out", root).finish()
        seen.training = len(first.workers()), len(second.workers())
        seen.niceness = {worker.nice() for worker in second.workers()}
        seen.gpus = {worker.environ()["CUDA_VISIBLE_DEVICES"] for worker in second.workers()}
        heads = sorted(root.glob(".slurm/*/code/head.json"))
        seen.heads = [json.loads(path.read_text()) for path in heads]
        seen.modes = {stat.S_IMODE(x.stat().st_mode) for y in heads for x in (y, y.parents[1])}
        seen.public = cluster.login.run("scontrol", "-dd", "show", "job")
        for job in cluster.queue():
            seen.public += cluster.login.run("scontrol", "write", "batch_script", job, "-")
        seen.public += "".join(" ".join(process.cmdline()) for process in node.processes())
        seen.stopped = cluster.cli("stop", "first").finish()
        seen.left = cluster.queue("first"), len(cluster.queue("second", "RUNNING"))
        first.finish()
    seen.output = second.finish()
    cluster.assert_idle()
    seen.public += "".join(path.read_text() for path in root.glob(".slurm/*/*.log"))
    return SimpleNamespace(**vars(seen), first=root / "first", second=root / "second")


def test_each_of_two_studies_on_a_node_keeps_to_its_own_cores(pair):
    assert pair.training == (1, 2)


def test_workers_see_no_gpu_of_the_node_and_run_at_the_usual_priority(pair):
    assert pair.gpus == {""} and len(pair.niceness) == 1 and max(pair.niceness) < 15


def test_each_study_has_its_own_port_and_a_token_that_no_one_else_can_read(pair):
    addresses, tokens = zip(*pair.heads, strict=True)
    assert len(set(addresses)) == len(set(tokens)) == 2
    assert pair.modes == {0o600, 0o700}
    assert not any(token in pair.public for token in tokens)


def test_a_running_study_cannot_be_submitted_again(pair):
    assert "already running" in pair.again


def test_without_locks_a_second_command_on_another_host_is_refused(pair):
    assert re.search(r"already running, in process \d+ on one;", pair.rival)


def test_without_locks_mlflow_is_still_brought_up_to_date(pair):
    assert "MLflow at" not in pair.output and len(mlflow_runs(pair.second)) == 7


def test_status_shows_a_running_study_with_its_workers(pair):
    assert re.match(r"first: running \(job \d+; workers: 1 running, 0 queued\)\. \w", pair.status)


def test_fetch_into_a_running_studys_own_folder_says_that_its_records_are_there(pair):
    assert "writes its records straight to" in pair.fetched


def test_stop_saves_the_trials_and_leaves_no_job(pair):
    assert "first: stopped" in pair.stopped and pair.left == ([], 2)
    assert len(list(pair.first.glob("checkpoints/*"))) == 2


def test_stopping_one_study_leaves_the_other_whole(pair, local):
    assert "lost" not in pair.output and len(nodes(pair.second)) == 1
    assert_whole(pair.second, 6)
    pd.testing.assert_frame_equal(numbers(pair.second), local, check_exact=True)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--partition=nope", "invalid partition specified: nope"),
        ("--nonsense", "unrecognized option '--nonsense'"),
        ("-c 99", "not available. That was for the worker's job"),
        ("--time=2:00:00", r"PENDING \(Partition\w+\), so it asks for more"),
    ],
)
def test_an_option_that_slurm_rejects_is_an_error_in_its_words(sandbox, cluster, options, words):
    output = cluster.cli("submit", "smoke", "--out", "rejected", f"--sbatch={options}").finish(2)
    assert re.search(words, output) and len(output.splitlines()) == 1
    assert not cluster.queue() and not list(sandbox.path.glob("rejected/.slurm/*"))


def test_a_folder_that_the_nodes_cannot_see_is_named(sandbox, cluster, file):
    cluster.login.own_disk(sandbox.path / "unshared")
    output = cluster.cli("submit", file, "--out", "unshared").finish(2)
    assert re.search(r"error: .*cannot see .*unshared\. SLURM says: job \d+ is FAILED", output)
    cluster.assert_idle()
    assert re.match("tiny: failed. error: .*cannot see", cluster.cli("status", "tiny").finish())


def test_a_folder_that_only_the_workers_cannot_see_is_named(sandbox, cluster, file):
    cluster.nodes[1].own_disk(sandbox.path / "half")
    options = "--workers=1", "--sbatch=-w two", "--driver-sbatch=-w one"
    output = cluster.cli("submit", file, "--out", "half", *options).finish(2)
    assert re.search(r"error: the study gives up, after 3 tries .*cannot see .*half", output)
    cluster.assert_idle()
