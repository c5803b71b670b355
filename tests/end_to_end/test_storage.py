"""A head vanishes, and another resumes from S3, while the MLflow server comes and goes."""

import json
import shutil
import sys
from types import SimpleNamespace

import boto3
import pytest
from moto.server import ThreadedMotoServer

from tests.end_to_end.harness import (
    WIDTHS,
    answers,
    assert_whole,
    free_port,
    mlflow_runs,
    records,
    write_study,
)
from tests.helpers import made_up_study

SECRET = "a-secret-of-this-test"


@pytest.fixture(scope="module")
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


def mlflow_server(sandbox, port, *options):
    command = [sys.executable, "-m", "mlflow", "server", "--port", port, "--workers", 1]
    command += ["--backend-store-uri", f"sqlite:///{port}.db", *options]
    server = sandbox.start(command, {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"})
    server.wait_until(lambda: answers(port), "its port")
    return server


@pytest.fixture(scope="module")
def story(sandbox, gate, s3):
    (storage, env, client), port = s3, free_port()
    file = write_study(sandbox.path, grid=WIDTHS, seeds=2)
    env["MLFLOW_TRACKING_URI"] = f"http://user:{SECRET}@127.0.0.1:{port}"
    first, second, home = (sandbox.path / name / "tiny" for name in ("first", "second", "home"))

    def mirrored():
        found = client.list_objects_v2(Bucket="bucket", Prefix="runs/tiny/records/")
        return {o["Key"][-21:-5] for o in found.get("Contents", []) if o["Key"].endswith(".json")}

    def into(folder, *arguments):
        options = ("--storage", storage, "--out", folder.parent)
        return sandbox.cli(*arguments, *options, env=env | gate.env)

    with gate.closed():
        server, head = mlflow_server(sandbox, port), into(first, "run", file)
        gate.let_through(head)
        head.wait_until(mirrored, "a record in S3")
        head.kill()
    server.kill()
    saved = {trial: records(first)[trial] for trial in mirrored()}
    assert len(saved) < 20
    resumed = into(second, "run", file).finish()
    mlflow_server(sandbox, port)
    return SimpleNamespace(
        saved=saved,
        second=second,
        resumed=resumed,
        home=home,
        fetched=into(home, "fetch", file).finish(),
        uri=f"http://127.0.0.1:{port}",
    )


def test_a_new_head_trains_only_what_the_bucket_lacks(story):
    assert f"the other {len(story.saved)} have records" in story.resumed
    assert records(story.second).items() >= story.saved.items()


def test_a_study_finishes_while_mlflow_is_down_and_says_so(story):
    assert "is behind" in story.resumed


def test_fetch_brings_the_whole_study_from_the_bucket(story):
    assert "20 new" in story.fetched
    assert records(story.home) == records(story.second)


def test_an_mlflow_server_that_comes_back_is_brought_up_to_date(story):
    assert_whole(story.home, 20, story.uri)


def test_a_bucket_that_refuses_writes_is_found_before_anything_trains(sandbox, s3):
    storage, env, client = s3
    client.create_bucket(Bucket="closed")
    denial = {"Effect": "Deny", "Principal": "*", "Action": "s3:PutObject"}
    policy = {"Statement": [denial | {"Resource": "arn:aws:s3:::closed/*"}]}
    client.put_bucket_policy(Bucket="closed", Policy=json.dumps(policy))
    closed = storage.replace("bucket", "closed")
    output = sandbox.cli("run", "smoke", "--storage", closed, env=env).finish(2)
    assert "it cannot be written to" in output and "Training" not in output


def test_mlflow_gets_the_metrics_at_once_and_the_files_when_it_can_store_them(sandbox):
    port, place = free_port(), sandbox.path / "the server's disk"
    uri, folder = f"http://127.0.0.1:{port}", sandbox.path / "made" / "smoke"
    mlflow_server(sandbox, port, "--no-serve-artifacts", "--default-artifact-root", place / "all")
    made_up_study(folder.parent, "smoke", lambda *_: "generalizes")
    shutil.rmtree(place, ignore_errors=True)
    place.write_text("On the client, this is no folder.")
    output = sandbox.cli("report", folder, "--tracking-uri", uri).finish()
    assert "it has the metrics, but could not store the files" in output
    assert_whole(folder, 8, uri)
    assert sum("extrapolation_nmse" in run.data.metrics for run in mlflow_runs(folder, uri)) == 8
    place.unlink()
    assert "behind" not in sandbox.cli("report", folder, "--tracking-uri", uri).finish()
    assert len(list(place.rglob("*.safetensors"))) == 8


def test_no_secret_reaches_a_file_or_a_log(sandbox, story):
    files = [path for path in sandbox.path.rglob("*") if path.is_file()]
    assert not [path for path in files if SECRET.encode() in path.read_bytes()]
