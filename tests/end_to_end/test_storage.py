"""A head vanishes, and another resumes from S3, while the MLflow server comes and goes."""

import json
import re
import shutil
import sys
import threading
from types import SimpleNamespace

import boto3
import pandas as pd
import pytest
from mlflow import MlflowClient
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug import Request, Response
from werkzeug.serving import make_server

from tests.end_to_end.harness import (
    WIDTHS,
    answers,
    assert_whole,
    free_port,
    mlflow_runs,
    numbers,
    records,
    write_study,
)
from tests.helpers import made_up_study

SECRET = "a-secret-of-this-test"


@pytest.fixture(scope="module")
def requests():
    """The method and the path of each request that the product has made to S3."""
    return []


@pytest.fixture(scope="module")
def s3(requests):
    """The address of an empty bucket on a local server, and the environment that opens it.

    That key is limited to the folder `runs`, as by a policy with a condition on the prefix.
    """
    store = DomainDispatcherApplication(create_backend_app)

    def limited(environ, respond):
        request = Request(environ)
        if "limited-key" in request.headers.get("Authorization", ""):
            requests.append((request.method, request.path))
            key = request.path.split("/", 2)[2:] or [request.args.get("prefix", "")]
            if not key[0].startswith("runs/") or request.method == "DELETE":
                denial = "<Error><Code>AccessDenied</Code></Error>"
                return Response(denial, 403)(environ, respond)
        return store(environ, respond)

    server = make_server("127.0.0.1", 0, limited, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    host, keys = f"127.0.0.1:{server.port}", {"aws_secret_access_key": SECRET}
    client = boto3.client(
        "s3", "us-east-1", endpoint_url=f"http://{host}", aws_access_key_id="owner", **keys
    )
    client.create_bucket(Bucket="bucket")
    env = {"AWS_ACCESS_KEY_ID": "limited-key", "AWS_SECRET_ACCESS_KEY": SECRET}
    env["AWS_EC2_METADATA_DISABLED"] = "true"
    yield f"s3://bucket/runs?endpoint_override={host}&scheme=http&region=us-east-1", env, client
    server.shutdown()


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
    env = env | {"MLFLOW_TRACKING_URI": f"http://user:{SECRET}@127.0.0.1:{port}"}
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
    assert re.search(r"`capacity-study report \S+ --tracking-uri \S+127.0.0.1\S+`", story.resumed)


def test_fetch_brings_the_whole_study_from_the_bucket(story):
    assert "20 new" in story.fetched
    assert records(story.home) == records(story.second)


def test_an_mlflow_server_that_comes_back_is_brought_up_to_date(story):
    assert_whole(story.home, 20, story.uri)


@pytest.fixture(scope="module")
def counted(sandbox, s3, requests):
    """The requests for trials' files of a run with searches, of its repeat, and of a fetch."""
    storage, env, _ = s3
    small = "teacher.family=rnn", "data.dim=2", "teacher.state_dim=2", "learner.capacity=2"
    run = "run", "smoke", *small, "seeds=3", "resources.checkpoint_seconds=0.01", "--out", "counted"
    made = []
    for command in (run, run, ("fetch", "smoke", "--out", "counted again")):
        requests.clear()
        sandbox.cli(*command, "--storage", storage, env=env).finish()
        made.append([method for method, path in requests if "/records/" in path])
        assert len(requests) - len(made[-1]) <= 3  # the listing, the probe and the manifest
    table = numbers(sandbox.path / "counted" / "smoke")
    assert table.searched.all()
    pd.testing.assert_frame_equal(table, numbers(sandbox.path / "counted again" / "smoke"))
    return SimpleNamespace(trials=len(table), run=made[0], repeat=made[1], fetch=made[2])


def test_a_trial_with_a_search_costs_at_most_three_requests(counted):
    assert set(counted.run) == {"PUT"} and len(counted.run) <= 3 * counted.trials


def test_resuming_neither_downloads_nor_uploads_what_both_have(counted):
    assert not counted.repeat


def test_fetching_a_trial_costs_two_requests(counted):
    assert counted.fetch == 2 * counted.trials * ["GET"]


def test_a_bucket_that_refuses_writes_is_found_before_anything_trains(sandbox, s3):
    storage, env, client = s3
    client.create_bucket(Bucket="closed")
    denial = {"Effect": "Deny", "Principal": "*", "Action": "s3:PutObject"}
    policy = {"Statement": [denial | {"Resource": "arn:aws:s3:::closed/*"}]}
    client.put_bucket_policy(Bucket="closed", Policy=json.dumps(policy))
    closed = storage.replace("bucket", "closed")
    output = sandbox.cli("run", "smoke", "--storage", closed, env=env).finish(2)
    assert "it cannot be written to" in output and "Training" not in output


@pytest.fixture(scope="module")
def strict(sandbox):
    """A study, and a server that stores no files for its clients and answers to one name."""
    port, place = free_port(), sandbox.path / "the server's disk"
    uri, folder = f"http://127.0.0.1:{port}", sandbox.path / "made" / "smoke"
    options = "--no-serve-artifacts", "--default-artifact-root", place / "all"
    mlflow_server(sandbox, port, *options, "--allowed-hosts", f"127.0.0.1:{port}")
    made_up_study(folder.parent, "smoke", lambda *_: "generalizes")
    return SimpleNamespace(port=port, place=place, uri=uri, folder=folder)


def test_a_server_that_refuses_our_name_for_it_is_explained(sandbox, strict):
    uri = f"http://localhost:{strict.port}"
    output = sandbox.cli("report", strict.folder, "--tracking-uri", uri).finish()
    assert f"Start the server with `--allowed-hosts localhost:{strict.port}`" in output


def test_mlflow_gets_the_metrics_at_once_and_the_files_when_it_can_store_them(sandbox, strict):
    place, uri, folder = strict.place, strict.uri, strict.folder
    shutil.rmtree(place, ignore_errors=True)
    place.write_text("On the client, this is no folder.")
    output = sandbox.cli("report", folder, "--tracking-uri", uri).finish()
    assert "it has the metrics, but could not store the files" in output
    assert_whole(folder, 8, uri)
    assert sum("extrapolation_nmse" in run.data.metrics for run in mlflow_runs(folder, uri)) == 8
    place.unlink()
    assert "behind" not in sandbox.cli("report", folder, "--tracking-uri", uri).finish()
    assert len(list(place.rglob("*.safetensors"))) == 8


def test_on_a_shared_file_system_a_note_outlasts_a_killed_ui(sandbox):
    folder, port = (
        made_up_study(sandbox.path / "nfs", "smoke", lambda *_: "underfit").path,
        free_port(),
    )
    (folder.parent / ".mlflow.db.shared").touch()  # as a machine that mounts the folder leaves it
    ui = sandbox.cli("ui", folder.parent, "--port", port)
    ui.wait_until(lambda: "Serving on" in ui.output, "its server")
    run = mlflow_runs(folder, uri := f"http://127.0.0.1:{port}")[0].info.run_id
    MlflowClient(uri).set_tag(run, "mine", "a note of this test")
    database = folder.parent / "mlflow.db"
    ui.wait_until(
        lambda: database.exists() and b"a note of this test" in database.read_bytes(), "it"
    )
    ui.process.kill(), ui.process.wait()
    sandbox.cli("report", folder).finish()
    assert_whole(folder, 8)
    assert [x.info.run_id for x in mlflow_runs(folder) if "mine" in x.data.tags] == [run]


def test_no_secret_reaches_a_file_or_a_log(sandbox, story):
    files = [path for path in sandbox.path.rglob("*") if path.is_file()]
    assert not [path for path in files if SECRET.encode() in path.read_bytes()]
