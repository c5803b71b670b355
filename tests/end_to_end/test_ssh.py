"""A cluster of the user's own machines, set up over ssh."""

import os
import re
import shlex
import shutil
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.end_to_end.harness import assert_whole, nodes, records, write_study
from tests.end_to_end.heads import NO_NODE_TYPES
from tests.end_to_end.hosts import network, skip_without

QUIET = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "off",
    "RAY_health_check_period_ms": "1000",
}


class Machine:
    """A host with an ssh server, and a home folder and a folder for Ray that no other one sees."""

    def __init__(self, host, laptop, key, scratch, env):
        self.host, self.laptop, self.home = host, laptop, host.sandbox.path / f"{host.name} home"
        self.home.mkdir()
        (self.home / "ray_bootstrap_config.yaml").write_text(NO_NODE_TYPES)
        for folder in (scratch, Path("/run")):
            host.own_disk(folder)
        host.run("mkdir", "/run/sshd")
        settings = [f"HostKey={key}", f"AuthorizedKeysFile={key}.pub", "StrictModes=no"]
        sshd = [shutil.which("sshd"), "-D", "-e", "-f/dev/null", *(f"-o{x}" for x in settings)]
        server = host.start(sshd)
        server.wait_until(lambda: "Server listening" in server.output, "its port")
        known = ["-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null", "-oLogLevel=ERROR"]
        self.ssh = [
            "ssh",
            "-F/dev/null",
            "-oBatchMode=yes",
            "-oIdentitiesOnly=yes",
            f"-i{key}",
            *known,
        ]
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        own = {"HOME": self.home, "PATH": path, "RAY_TMPDIR": scratch}
        self.env = QUIET | env | own | {"XDG_CACHE_HOME": os.environ["XDG_CACHE_HOME"]}

    def run(self, *command):
        words = ["env", *(f"{name}={value}" for name, value in self.env.items()), *command]
        return self.laptop.run(*self.ssh, self.host.name, shlex.join(words))

    def tunnel(self):
        forward = "-N", "-v", "-L", "127.0.0.1:8265:127.0.0.1:8265"
        tunnel = self.laptop.start([*self.ssh[:-1], *forward, self.host.name])
        tunnel.wait_until(lambda: "Entering interactive session" in tunnel.output, "its port")
        return tunnel


@pytest.fixture(scope="module")
def story(sandbox, gate):
    """While a study runs on two machines, the tunnel drops, and then a machine loses its power."""
    skip_without("openssh-server openssh-client", "sshd", "ssh", "ssh-keygen")
    file = write_study(sandbox.path, grid={"learner.width": list(range(2, 8))}, seeds=1)
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as scratch,  # Ray needs a short path.
        network(sandbox, "laptop", "head", "other") as (laptop, *hosts),
    ):
        laptop.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key := sandbox.path / "key")
        head, other = (Machine(host, laptop, key, Path(scratch), gate.env) for host in hosts)
        token = {"RAY_AUTH_TOKEN": head.run("ray", "get-auth-token", "--generate").strip()}
        size = "--num-cpus=1", "--num-gpus=0", "--object-store-memory=100000000"
        head.run("ray", "start", "--head", f"--node-ip-address={head.host.address}", *size)
        other.env |= token
        program = str(Path(__file__).with_name("joining_node.py"))
        other.run("python", program, f"{head.host.address}:6379", other.host.address)
        laptop.env = token | {"RAY_API_SERVER_ADDRESS": "http://127.0.0.1:8265"}
        on_head = head.home / "capacity-study" / "results" / "tiny"
        with gate.closed():
            tunnel, submit = head.tunnel(), laptop.cli("submit", file)
            gate.let_through(submit, 2)
            submit.wait_until(lambda: len(nodes(on_head)) == 2, "records from both machines")
            gate.held(submit, 2)
            tunnel.kill()
            dropped = submit.finish(1)
            other.host.power_off()
        head.tunnel()
        followed = laptop.cli("status", "tiny", "--follow").finish()
        laptop.cli("fetch", "tiny").finish()
    here = sandbox.path / "results" / "tiny"
    return SimpleNamespace(dropped=dropped, followed=followed, on_head=on_head, here=here)


def test_a_study_runs_on_several_machines_and_comes_home_whole(story):
    assert records(story.here) == records(story.on_head)
    assert_whole(story.here, 6)


def test_a_dropped_tunnel_is_no_usage_error(story):
    assert re.search(r"error: the cluster at \S+ stopped answering .* goes on", story.dropped)
    assert "check the port" not in story.dropped


def test_a_lost_machine_is_named_in_one_line(story):
    (line,) = re.findall(r"(?im)^.*(?:warning|raylet|traceback|dead).*", story.followed)
    assert line.startswith("warning: a worker was lost on the node other (")
