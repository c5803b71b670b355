"""`submit`, `status`, `stop` and `fetch`. A study's name is all that the last three need."""

import json
import shutil
import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from study.cluster import fetch_job, status_lines
from study.cluster.request import Order
from study.preflight.checks import check_study
from study.preflight.process import PreflightProcess
from study.reuse.dropped import dropped_warning, finished_ids
from study.scheduling.bundle import copy_code
from study.scheduling.jobs_api import Cluster, Job
from study.settings.study_file.study import Study
from study.settings.user_files.attachments import travelling
from study.store import transfer
from study.store.folder import MANIFEST, Folder
from study.store.s3_mirror import Mirror, check_uri
from study.support.display import Display
from study.support.errors import StudyError
from study.support.secrets import redact
from study.tracking.target import Target

if TYPE_CHECKING:
    from study.results.results import Results

HEAD_ROOT = "capacity-study/results"  # from the head's home folder


def submit(
    study: Study,
    address: str,
    root: str | None,
    storage: str | None,
    tracking_uri: str | None,
    detach: bool,
    display: Display,
) -> int:
    """Returns the job's exit code."""
    if storage:
        check_uri(storage)
    if (uri := Target.of(Path(), tracking_uri).remote) and redact(uri) != uri:
        raise StudyError(
            f"tracking URI {redact(uri)}: a job's settings are stored on the cluster, so they may "
            "hold no credential; set MLFLOW_TRACKING_USERNAME and _PASSWORD on the head"
        )
    attachments = travelling(study.context.attachments)
    study = replace(study, context=replace(study.context, attachments=attachments))
    with closing(PreflightProcess(study.resources.check_seconds)) as preflight:
        check_study(study, preflight, display)
    order = Order(study, root or HEAD_ROOT, storage, uri)
    cluster, name = Cluster(address), study.name
    if any(job.active for job in cluster.jobs(name)):
        raise StudyError(f"{name}: this study is already running there; `status` and `stop` see it")
    with tempfile.TemporaryDirectory() as scratch:
        copy_code(Path(scratch))
        order.write(Path(scratch))
        job_id = cluster.start("-m study.cluster.job", Path(scratch), name, order.root)
    display.say(f"Submitted {name} as job {job_id}")
    if detach:
        _hints(name, address, display, "status", "stop", "fetch")
        return 0
    return _follow(cluster, job_id, name, display)


def _follow(cluster: Cluster, job_id: str, name: str, display: Display) -> int:
    try:
        for line in cluster.lines(job_id):
            display.say(status_lines.unmarked(line))
    except KeyboardInterrupt:
        display.warn("stopped watching; the study goes on")
        _hints(name, cluster.address, display, "status", "stop", "fetch")
        raise
    job = cluster.job(job_id)
    if job.trouble:
        display.warn(f"the job {job.state}: {job.trouble}. Submitting again resumes")
    _hints(name, cluster.address, display, "fetch")
    return job.exit_code


def _hints(name: str, address: str, display: Display, *commands: str) -> None:
    where = f"{display.quoted(name)} --address {display.quoted(redact(address))}"
    for command in commands:
        display.say(f"  capacity-study {command} {where}")


def _latest(cluster: Cluster, name: str) -> Job:
    if not (jobs := cluster.jobs(name)):
        known = ", ".join(dict.fromkeys(job.name for job in cluster.jobs())) or "none"
        raise StudyError(f"{name}: no such study was submitted to this cluster; it has {known}")
    return jobs[-1]


def status(name: str | None, address: str, follow: bool, display: Display) -> int:
    cluster = Cluster(address)
    jobs = [_latest(cluster, name)] if name else [*{j.name: j for j in cluster.jobs()}.values()]
    if not jobs:
        display.say("No study was submitted to this cluster.")
    for job in jobs:
        latest = status_lines.latest(cluster.log(job.id))
        display.say(f"{job.name}: {job.state} (job {job.id}). {latest}")
    return _follow(cluster, jobs[-1].id, jobs[-1].name, display) if follow and jobs else 0


def stop(name: str, address: str, display: Display) -> None:
    cluster = Cluster(address)
    if (job := _latest(cluster, name)).active:
        job = cluster.stop(job.id)
    display.say(f"{name}: {job.state}. Finished trials are kept, and submitting again resumes.")


def fetch(
    path: Path, address: str | None, root: str | None, storage: str | None, display: Display
) -> "Results":
    """Brings the files that the folder at `path` lacks, and writes its outputs."""
    from study.outputs.rebuild import rebuild

    folder = Folder(path)
    folder.refuse_if_foreign()
    before = finished_ids(folder, folder.earlier_entries())
    if storage:
        count = _from_storage(folder, storage)
    elif address:
        count = _from_head(folder, address, root)
    else:
        raise StudyError("fetch: say from where, with --address or --storage")
    display.say(f"Fetched {count:,} new record{'s' * (count != 1)}")
    if left := before - finished_ids(folder, folder.earlier_entries()):
        display.warn(dropped_warning(len(left), folder))
    return rebuild(path, display)


def _from_storage(folder: Folder, storage: str) -> int:
    if MANIFEST not in (mirror := Mirror(storage, folder)).names:
        raise StudyError(f"{folder.path.name}: {storage} holds no such study")
    with folder.lock():
        return mirror.pull()


def _from_head(folder: Folder, address: str, root: str | None) -> int:
    cluster, name = Cluster(address), folder.path.name
    # A restarted head forgets its jobs, and keeps its disk.
    root = root or next((job.root for job in reversed(cluster.jobs(name))), HEAD_ROOT)
    held, count, word = transfer.held(folder), 0, fetch_job.MORE
    while word == fetch_job.MORE:
        files, word = _send_courier(cluster, {"root": root, "name": name, "held": sorted(held)})
        if not files:
            raise StudyError(f"{name}: the head holds no such study under {root}; see --head-out")
        held |= files.keys() - {MANIFEST}
        with folder.lock():
            count += transfer.receive(folder, files.items())
    return count


def _send_courier(cluster: Cluster, request: dict[str, object]) -> tuple[dict[str, bytes], str]:
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copy(fetch_job.__file__, scratch)
        Path(scratch, fetch_job.REQUEST).write_text(json.dumps(request))
        log = cluster.output_of("fetch_job.py", Path(scratch), fetch_job.is_whole)
    files, word = fetch_job.unpack(log)
    if word is None:
        raise StudyError(f"the head could not send the results: {log.strip()[-200:]}")
    return files, word
