"""What `submit` and `fetch` do short of a cluster. tests/end_to_end has the real one."""

import json
import re
import socket
import subprocess
import sys
import threading
from contextlib import chdir
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from study import StudyError
from study.cluster import commands, fetch_job, job
from study.cluster.request import JobRequest
from study.scheduling import jobs_api
from study.settings.study_file.study import read_study, shipped
from study.store.folder import Folder
from study.support.display import Display
from study.support.imports import ROOT
from tests.end_to_end.harness import free_port
from tests.helpers import made_up_study


def submit(address, storage=None, tracking_uri=None):
    request = JobRequest(read_study("smoke"), "", storage, tracking_uri)
    commands.submit(request, address, True, Display())


def test_cluster_yaml_passes_rays_validation_and_pins_our_ray():
    from ray.autoscaler._private.util import prepare_config, validate_config

    config = prepare_config(YAML(typ="safe").load(ROOT / "cluster.yaml"))
    validate_config(config)
    pinned = re.search(r"^ray\[.*==(.*)", (ROOT / "requirements.txt").read_text(), re.M)[1]
    assert set(re.findall(r"rayproject/ray:(.*?)-py311", json.dumps(config))) == {pinned}
    assert "nightly" not in json.dumps(config)
    assert "ray-wheels" not in json.dumps(config)


@pytest.mark.parametrize("name", shipped())
def test_a_study_reaches_the_head_unchanged(tmp_path, name):
    request = JobRequest(read_study(name), "root", None, None)
    request.write(tmp_path)
    assert repr(JobRequest.read(tmp_path)) == repr(request)


def test_an_unreachable_cluster_and_credentials_in_a_job_are_refused():
    address = f"http://127.0.0.1:{free_port()}"
    with pytest.raises(StudyError, match="no cluster answers"):
        submit(address)
    for given in ({"storage": "s3://me:hush@b/c"}, {"tracking_uri": "http://me:hush@127.0.0.1"}):
        with pytest.raises(StudyError, match="credential") as refusal:
            submit(address, **given)
        assert "hush" not in str(refusal.value)


def test_another_version_of_ray_is_refused(monkeypatch):
    monkeypatch.setenv("RAY_AUTH_TOKEN", "a token of this test")

    class OlderDashboard(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"ray_version": "2.9.0"}')

    with HTTPServer(("127.0.0.1", 0), OlderDashboard) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with pytest.raises(StudyError, match=r"runs Ray 2\.9\.0.*install one version on both"):
            submit(f"http://127.0.0.1:{server.server_port}")
        server.shutdown()


def test_a_head_without_our_libraries_says_which():
    bare = [sys.executable, "-S", "-m", "study.cluster.job"]
    done = subprocess.run(bare, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 2
    assert "lacks torch, " in done.stdout


def test_results_come_in_parts_and_replace_only_what_is_damaged(tmp_path, monkeypatch, capsys):
    there = made_up_study(tmp_path / "head", "smoke", lambda *_: "generalizes")
    here = made_up_study(tmp_path, "smoke", lambda s, _: s["learner.width"] == 2 and "underfit")
    here.folder.record_path(here.rows[0]["id"]).write_text("{")
    here.folder.weights_path(here.rows[1]["id"]).write_text("torn")
    folder = Folder(here.path)
    monkeypatch.setattr(fetch_job, "MAX_BYTES", 2000)

    class Head:
        def output_of(self, program, folder, is_complete):
            assert Path(folder, program).read_text() == Path(fetch_job.__file__).read_text()
            with chdir(folder):
                fetch_job.main()
            return f"a line of Ray's\n{capsys.readouterr().out}"

    assert commands.from_head(folder, Head(), str(there.path.parent)) == 6
    assert sorted(type(here)(Folder(here.path)).table.verdict) == 6 * ["generalizes"] + 2 * [
        "underfit"
    ]
    assert len(list(folder.path.glob("damaged/*.json"))) == 2


def test_a_name_from_elsewhere_cannot_lead_outside_the_folder(tmp_path):
    names = ["../x.json", "records/../../x.json", str(tmp_path / "x.json"), "report.html"]
    assert Folder(tmp_path / "study").receive([(name, b"{}") for name in names]) == 0
    assert not list(tmp_path.iterdir())


def test_status_quotes_the_last_marked_line_whatever_the_others_say(capsys):
    job.print_status("Training 2 learners")
    job.print_status("1/2 done")
    assert job.latest_status(f"{capsys.readouterr().out}Of note: all done") == "1/2 done"
    assert job.latest_status("Of note: all done") == ""


def test_workers_install_no_test_tools_and_cuda_only_with_a_gpu():
    config = YAML(typ="safe").load(ROOT / "cluster.yaml")
    for name, kind in config["available_node_types"].items():
        role = "head" if name == config["head_node_type"] else "worker"
        commands = kind.get("worker_setup_commands", config[f"{role}_setup_commands"])
        assert ("/whl/cpu" in commands[0]) != ("GPU" in kind["resources"])
        assert "tests/" not in " ".join(commands)
    assert "pytest" not in (ROOT / "requirements.txt").read_text()


def test_a_cluster_that_stops_answering_times_out(monkeypatch):
    monkeypatch.setenv("RAY_AUTH_TOKEN", "a token of this test")
    monkeypatch.setattr(jobs_api, "TIMEOUT_SECONDS", 0.2)
    silent = socket.create_server(("127.0.0.1", 0))
    with silent, pytest.raises(StudyError, match="no Ray dashboard answered"):
        submit(f"http://127.0.0.1:{silent.getsockname()[1]}")


def test_a_proxy_in_the_way_is_named(monkeypatch):
    monkeypatch.setenv("RAY_AUTH_TOKEN", "a token of this test")
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")
    with pytest.raises(StudyError, match=r"went to a proxy.*add 127\.0\.0\.1 to no_proxy"):
        submit(f"http://127.0.0.1:{free_port()}")
