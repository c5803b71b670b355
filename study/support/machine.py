"""The processor, and the cores and the memory that this process may use."""

import os
import platform
import re
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from study.support.errors import StudyError

MEMBERSHIP, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
CPU_INFO = Path("/proc/cpuinfo")


def check_platform() -> None:
    if sys.platform == "win32":
        raise StudyError("Windows is not supported; use WSL, which `wsl --install` sets up")


@cache
def processor_name() -> str:
    """Return the processor's name, with the family and model that tell its generation on Linux."""
    info = CPU_INFO.read_text() if CPU_INFO.exists() else ""
    fields = dict(re.findall(r"(?m)^(model name|cpu family|model)\s*: (.+)$", info))
    if len(fields) < 3:
        return platform.processor() or platform.machine()
    return f"{fields['model name']} (family {fields['cpu family']}, model {fields['model']})"


def cores() -> int:
    """Return the fewest cores that the affinity, any cgroup and a SLURM allocation allow."""
    allowed = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    quotas = [
        *_limits("", "cpu.max"),  # version 2 of cgroups
        *_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us"),
    ]
    limits = [quota / period for quota, period in quotas]
    return max(1, int(min([allowed, *limits, _slurm_cores() or allowed])))


def gigabytes() -> float:
    """Return the least of the machine's memory, any cgroup's limit and a SLURM allocation."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    files = ("", "memory.max"), ("", "memory.high"), ("memory", "memory.limit_in_bytes")
    limits += [limit for file in files for (limit,) in _limits(*file)]
    if megabytes := _slurm("MEM_PER_NODE") or _slurm("MEM_PER_CPU") * _slurm_cores():
        limits.append(megabytes * 2**20)
    return min(limits) / 1e9


def _slurm(name: str) -> int:
    if not (value := os.environ.get(f"SLURM_{name}") or "0").isdigit():
        raise StudyError(f"SLURM_{name}={value}: expected a whole number, as SLURM sets it")
    return int(value)


def _slurm_cores() -> int:
    """Return the job's cores on this node, which may be the share of several tasks."""
    return _slurm("CPUS_ON_NODE") or _slurm("CPUS_PER_TASK")


def _limits(controller: str, *names: str) -> Iterator[list[int]]:
    """Yield the numbers in the named files, for each cgroup that limits this process.

    In a container the deeper folders may be missing, as its own cgroup is mounted as the root.
    """
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else []:
        _, controllers, path = line.split(":", 2)
        if controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            for folder in (CGROUPS / controller / part for part in (group, *group.parents)):
                if (folder / names[0]).exists():
                    numbers = [x for name in names for x in (folder / name).read_text().split()]
                    if all(map(str.isdigit, numbers)):  # "max" and -1 stand for no limit.
                        yield list(map(int, numbers))
