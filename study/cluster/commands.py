"""The commands `submit`, `status`, `stop` and `fetch` on Ray. An integer result is an exit code."""

import json
import shutil
import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from study.cluster import fetch_job
from study.cluster.job import STATUS_MARK, latest_status
from study.cluster.request import JobRequest
from study.preflight.process import PreflightProcess
from study.scheduling.jobs_api import Cluster, Job
from study.scheduling.runtime import copy_code
from study.store.folder import MANIFEST, Folder
from study.support.display import Display
from study.support.errors import StudyError
from study.support.privacy.secrets import redact

HEAD_ROOT = "capacity-study/results"  # from the head's home folder


def submit(request: JobRequest, address: str, detach: bool, display: Display) -> int:
    with closing(PreflightProcess(request.study.resources.check_seconds)) as preflight:
        request, study = request.checked(preflight, display)
    cluster, name, root = Cluster(address), study.name, request.root or HEAD_ROOT
    if any(job.active for job in cluster.jobs(name)):
        raise StudyError(f"{name}: this study is already running there; `status` and `stop` see it")
    with tempfile.TemporaryDirectory() as scratch:
        copy_code(Path(scratch))
        replace(request, root=root).write(Path(scratch))
        job_id = cluster.start("-m study.cluster.job", scratch, name, root)
    display.say(f"Submitted {name} as job {job_id}")
    if detach:
        _suggest(name, address, display, "status", "stop", "fetch")
        return 0
    return _follow(cluster, job_id, name, display)


def _follow(cluster: Cluster, job_id: str, name: str, display: Display) -> int:
    try:
        for line in cluster.lines(job_id):
            display.say(line.removeprefix(STATUS_MARK))
    except KeyboardInterrupt:
        display.warn("stopped watching; the study goes on")
        _suggest(name, cluster.address, display, "status", "stop", "fetch")
        raise
    if (job := cluster.job(job_id)).failure:
        display.warn(f"the job {job.state}: {job.failure}. Submitting again resumes")
    _suggest(name, cluster.address, display, "fetch")
    return job.exit_code


def _suggest(name: str, address: str, display: Display, *commands: str) -> None:
    where = f"{display.quoted(name)} --address {display.quoted(redact(address))}"
    for command in commands:
        display.say(f"  capacity-study {command} {where}")


def _latest_job(cluster: Cluster, name: str) -> Job:
    if not (jobs := cluster.jobs(name)):
        known = ", ".join(dict.fromkeys(job.name for job in cluster.jobs())) or "none"
        raise StudyError(f"{name}: no such study was submitted to this cluster; it has {known}")
    return jobs[-1]


def status(name: str | None, address: str, follow: bool, display: Display) -> int:
    cluster = Cluster(address)
    jobs = [_latest_job(cluster, name)] if name else [*{j.name: j for j in cluster.jobs()}.values()]
    if not jobs:
        display.say("No study was submitted to this cluster.")
    for job in jobs:
        display.say(f"{job.name}: {job.state} (job {job.id}). {latest_status(cluster.log(job.id))}")
    return _follow(cluster, jobs[-1].id, jobs[-1].name, display) if follow and jobs else 0


def stop(name: str, address: str, display: Display) -> None:
    cluster = Cluster(address)
    if (job := _latest_job(cluster, name)).active:
        job = cluster.stop(job.id)
    display.say(f"{name}: {job.state}. Finished trials are kept, and submitting again resumes.")


def from_head(folder: Folder, cluster: Cluster, root: str | None) -> int:
    """Bring the files that the folder lacks, and return the number of records."""
    name = folder.path.name
    # A restarted head forgets its jobs, and keeps its disk.
    root = root or next((job.root for job in reversed(cluster.jobs(name))), HEAD_ROOT)
    held, count, more = folder.complete_files(final=True), 0, True
    while more:
        with tempfile.TemporaryDirectory() as scratch:
            request = {"root": root, "name": name, "held": sorted(held)}
            Path(scratch, fetch_job.REQUEST).write_text(json.dumps(request))
            program = Path(shutil.copy(fetch_job.__file__, scratch)).name
            log = cluster.output_of(program, scratch, fetch_job.is_complete)
        if not fetch_job.is_complete(log):
            raise StudyError(f"the head could not send the results: {log.strip()[-200:]}")
        files, more = fetch_job.unpack(log)
        if not files:
            raise StudyError(f"{name}: the head holds no such study under {root}; see --head-out")
        held |= files.keys() - {MANIFEST}
        with folder.lock():
            count += folder.receive(files.items())
    return count
