"""Several hosts on this machine, each with a name, an address and mounts of its own.

They are namespaces, joined by a bridge that leads nowhere else. They share the machine's files.
"""

import os
import shutil
import subprocess
from contextlib import contextmanager, suppress

import psutil
import pytest

from tests.end_to_end.harness import command_line, has_ended

_UNSHARE = ["unshare", "--net", "--mount", "--uts"]


def skip_without(packages, *programs):
    """Skip the test unless this machine has these programs, and can make hosts."""
    if lacking := [x for x in (*programs, "ip", "unshare", "nsenter") if not shutil.which(x)]:
        pytest.skip(f"needs {', '.join(lacking)} (Debian: {packages} iproute2)")
    if os.geteuid():
        pytest.skip("needs root, to make network namespaces")
    links = "ip link add x0 type bridge && ip link add x1 type veth peer name x2"
    probe = subprocess.run([*_UNSHARE, "sh", "-c", links], capture_output=True, text=True)
    if probe.returncode:
        pytest.skip(f"cannot make network namespaces: {probe.stderr.strip()}")


def _network_of(pid):
    return os.readlink(f"/proc/{pid}/ns/net")


class Host:
    def __init__(self, sandbox, name, address):
        self.sandbox, self.name, self.address = sandbox, name, address
        holder = sandbox.start([*_UNSHARE, "sh", "-c", "echo ready; exec sleep infinity"])
        holder.wait_until(lambda: "ready" in holder.output, "its namespaces")
        self.pid, self.network = holder.process.pid, _network_of(holder.process.pid)
        self._enter = ["nsenter", f"--target={self.pid}", "--net", "--mount", "--uts"]
        self._enter += ["env", f"--chdir={sandbox.path}"]
        self.env = {}  # of all that runs here

    def run(self, *command):
        """Run a short command, and return its output."""
        whole = [*self._enter, *map(str, command)]
        done = subprocess.run(whole, env=os.environ | self.env, capture_output=True, text=True)
        assert not done.returncode, done.stderr
        return done.stdout

    def start(self, command, env=None):
        return self.sandbox.start([*self._enter, *command], self.env | (env or {}))

    def cli(self, *arguments, env=None):
        return self.start(command_line(*arguments), env)

    def own_disk(self, folder):
        """Give this host a disk there that no other host sees."""
        folder.mkdir(exist_ok=True)
        self.run("mount", "-t", "tmpfs", "own", folder)

    def processes(self):
        found = []
        for process in psutil.process_iter():
            with suppress(OSError):
                if _network_of(process.pid) == self.network and not has_ended(process):
                    found.append(process)
        return [process for process in found if process.pid != self.pid]

    def power_off(self):
        while processes := self.processes():
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.kill()


@contextmanager
def network(sandbox, *names):
    hosts = [Host(sandbox, name, f"10.77.0.{i}") for i, name in enumerate(names, 1)]
    (first := hosts[0]).run("ip", "link", "add", "eth0", "type", "bridge")
    for host in hosts[1:]:
        peer = "peer", "name", "eth0", "netns", host.pid
        first.run("ip", "link", "add", f"to-{host.name}", "type", "veth", *peer)
        first.run("ip", "link", "set", f"to-{host.name}", "master", "eth0", "up")
    for host in hosts:
        # As on Debian, a host's own name stands for a loopback address.
        lines = [f"{'127.0.1.1' if x is host else x.address} {x.name}\n" for x in hosts]
        (file := sandbox.path / f"{host.name}.hosts").write_text(
            f"127.0.0.1 localhost\n{''.join(lines)}"
        )
        host.run("mount", "--bind", file, "/etc/hosts")
        host.run("hostname", host.name)
        host.run("ip", "address", "add", f"{host.address}/24", "dev", "eth0")
        for link in ("lo", "eth0"):
            host.run("ip", "link", "set", link, "up")
    try:
        yield hosts
    finally:
        for host in hosts:
            host.power_off()
