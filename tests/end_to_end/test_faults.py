"""Whatever happens to a local study, each trial ends with one record and one MLflow run."""

import os
import signal
import sys

import boto3
import pytest
from moto.server import ThreadedMotoServer

from tests.end_to_end.harness import (
    answers,
    assert_whole,
    free_port,
    mlflow_runs,
    records,
    write_study,
)

WIDTHS = {"learner.width": [2, 3, 4, 5, 6, 7, 8, 9, 10, 11]}
SLOW = ("train.steps=600", "seeds=2")
SECRET = "a-secret-of-this-test"


def fault_in_a_write(folder, fault):
    """An environment in which `fault` runs while the second trial's record is half written."""
    (folder / "sitecustomize.py").write_text(f"""
import errno, os, signal
real, records = os.replace, []
def replace(source, target):
    if "records" in str(target) and str(target).endswith(".json"):
        records.append(target)
        if len(records) > 1:
            os.truncate(source, 100)
            {fault}
    real(source, target)
os.replace = replace
""")
    return {"PYTHONPATH": str(folder), "PYTHONDONTWRITEBYTECODE": "1"}


def test_a_study_survives_each_fault_in_turn_and_then_grows(cli, tmp_path):
    file, folder = write_study(tmp_path, grid=WIDTHS), tmp_path / "results" / "tiny"
    kept = {}

    def ended(run, code):
        output = run.finish(code)
        assert records(folder).items() > kept.items()
        kept.update(records(folder))
        assert "Traceback" not in output
        return output

    def after_a_record():
        run = cli("run", file, *SLOW)
        run.wait_until(lambda: records(folder).keys() - kept.keys(), "a new record")
        return run

    killed = fault_in_a_write(tmp_path, "os.kill(os.getpid(), signal.SIGKILL)")
    ended(cli("run", file, *SLOW, env=killed), -signal.SIGKILL)
    full = fault_in_a_write(tmp_path, "raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))")
    assert "No space left" in ended(cli("run", file, *SLOW, env=full), 1)
    assert len(kept) == 2

    for send, stop in ((os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)):
        run = after_a_record()
        send(run.process.pid, stop)
        assert "the same command resumes" in ended(run, 130)
        assert "RUNNING" not in {run.info.status for run in mlflow_runs(folder)}
    assert len(kept) < 20

    # Then all at once: a truncated record, one more seed, one more width, and a worker killed.
    truncated = folder / "records" / f"{kept.popitem()[0]}.json"
    truncated.write_bytes(truncated.read_bytes()[:100])
    larger = ("train.steps=600", "seeds=3", "learner.width=[2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12]")
    run = cli("run", file, *larger)
    run.wait_until(lambda: len(records(folder)) > len(kept) + 1, "new records")
    run.workers()[0].kill()
    missing, output = 33 - len(kept), ended(run, 0)
    assert f"Training {missing} learners; the other {33 - missing} have records" in output
    assert f"{truncated.name} is damaged" in output
    assert len(list(folder.glob("damaged/*"))) == 1
    assert not list(folder.rglob("*.partial"))
    assert_whole(folder, 33)

    # Nothing is missing from the smaller study, so it must not need Ray at all.
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['ray'] = None")
    cli("run", file, *SLOW, env={"PYTHONPATH": str(tmp_path)}).finish()
    assert records(folder) == kept
    assert_whole(folder, 20)


@pytest.fixture
def s3():
    """The address of an empty bucket on a local server, and the environment that opens it."""
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    host = "{}:{}".format(*server.get_host_and_port())
    keys = {"aws_access_key_id": "test-key-id", "aws_secret_access_key": SECRET}
    client = boto3.client("s3", "us-east-1", endpoint_url=f"http://{host}", **keys)
    client.create_bucket(Bucket="bucket")
    env = {name.upper(): key for name, key in keys.items()} | {"AWS_EC2_METADATA_DISABLED": "true"}
    yield f"s3://bucket/runs?endpoint_override={host}&scheme=http&region=us-east-1", env, client
    server.stop()


def test_a_new_head_resumes_from_s3_while_the_mlflow_server_comes_and_goes(
    cli, start, s3, tmp_path
):
    (storage, env, client), port = s3, free_port()
    file, uri = write_study(tmp_path, grid=WIDTHS), f"http://127.0.0.1:{port}"
    env["MLFLOW_TRACKING_URI"] = f"http://user:{SECRET}@127.0.0.1:{port}"
    first, second, home = (tmp_path / name / "tiny" for name in ("first", "second", "home"))

    def mlflow_server():
        command = [sys.executable, "-m", "mlflow", "server", "--port", port, "--workers", 1]
        command += ["--backend-store-uri", "sqlite:///server.db"]
        server = start(command, {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"})
        server.wait_until(lambda: answers(port), "its port")
        return server

    def mirrored():
        found = client.list_objects_v2(Bucket="bucket", Prefix="runs/tiny/records/")
        return {o["Key"][-21:-5] for o in found.get("Contents", []) if o["Key"].endswith(".json")}

    server = mlflow_server()
    head = cli("run", file, *SLOW, "--storage", storage, "--out", first.parent, env=env)
    head.wait_until(mirrored, "a record in S3")
    head.kill()
    server.kill()
    saved = {trial: records(first)[trial] for trial in mirrored()}
    assert len(saved) < 20

    output = cli("run", file, *SLOW, "--storage", storage, "--out", second.parent, env=env).finish()
    assert f"the other {len(saved)} have records" in output
    assert "is behind" in output
    assert records(second).items() >= saved.items()

    mlflow_server()
    assert (
        "20 new" in cli("fetch", file, "--storage", storage, "--out", home.parent, env=env).finish()
    )
    assert records(home) == records(second)
    assert_whole(home, 20, uri)
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert not [path for path in files if SECRET.encode() in path.read_bytes()]
