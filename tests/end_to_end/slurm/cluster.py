"""A real SLURM, with a login host and the nodes `one` and `two`."""

import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.end_to_end.harness import wait_for
from tests.end_to_end.hosts import network, skip_without

CORES = 8  # that each node claims
CONFIGURATION = """
ClusterName=test
SlurmctldHost=login
SlurmUser=root
AuthInfo=socket={folder}/munge
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
GresTypes=gpu
NodeName=one,two CPUs={cores} RealMemory=16000 Gres=gpu:2
PartitionName=main Nodes=one,two Default=YES MaxTime=1:00:00
PartitionName=urgent Nodes=one,two PriorityTier=2
"""


class Cluster:
    def __init__(self, login, nodes):
        self.login, self.nodes = login, nodes

    def cli(self, *arguments, env=None):
        return self.login.cli(*arguments, "--slurm", env=env)

    def queue(self, prefix="", state="all"):
        """The ids of the jobs in the queue whose name starts so."""
        lines = self.login.run("squeue", "--noheader", "--array", "--format=%i %T %j").splitlines()
        jobs = (line.split(" ", 2) for line in lines)
        return [id for id, now, name in jobs if name.startswith(prefix) and state in (now, "all")]

    def occupy_gpu(self, node):
        """Start another's job, which keeps one of the node's two GPUs. Return its id."""
        options = "--gres=gpu:1", "--mem=100", "--output=/dev/null", "--wrap=sleep 1000"
        job = self.login.run("sbatch", "--parsable", "-w", node.name, *options).strip()
        wait_for(lambda: job in self.queue(state="RUNNING"), "the other job")
        return job

    def job_processes(self):
        found = (process for node in self.nodes for process in node.processes())
        return [x for x in found if x.pid not in [node.daemon for node in self.nodes]]

    def assert_idle(self):
        assert not self.queue()
        wait_for(lambda: not self.job_processes(), "the nodes' processes to end")


@contextmanager
def slurm(sandbox):
    skip_without("slurm-wlm munge", "slurmctld", "slurmd", "sbatch", "munged")
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as name,  # A socket's path must be short.
        network(sandbox, "login", "one", "two") as (login, *nodes),
    ):
        (folder := Path(name)).chmod(0o755)
        (folder / "slurm.conf").write_text(CONFIGURATION.format(folder=folder, cores=CORES))
        (folder / "gres.conf").write_text("Name=gpu File=/dev/zero\nName=gpu File=/dev/full\n")
        (folder / "key").write_bytes(os.urandom(64))
        (folder / "key").chmod(0o600)
        for host in (login, *nodes):
            host.env = {"SLURM_CONF": str(folder / "slurm.conf")}
        files = {"key-file": "key", "socket": "munge", "pid-file": "munge.pid", "seed-file": "seed"}
        options = (f"--{option}={folder / file}" for option, file in files.items())
        munge = login.start(["munged", "--foreground", "--force", *options])
        munge.wait_until((folder / "munge").exists, "its socket")
        controller = login.start(["slurmctld", "-D"])
        for node in nodes:
            node.daemon = node.start(["slurmd", "-D", "-N", node.name]).process.pid

        def is_ready():
            return login.run("sinfo", "--noheader", "--Node", "--format=%t").split() == 4 * ["idle"]

        controller.wait_until(is_ready, "idle nodes")
        yield Cluster(login, nodes)
