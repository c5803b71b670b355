"""The commands `submit`, `status`, `stop` and `fetch` on SLURM. An integer result is an exit code.

They find a study by a note in the user's state folder, which holds its latest submission.
"""

import secrets
import shlex
import shutil
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from study.cluster import fetching
from study.cluster.job import STATUS_MARK, latest_status
from study.cluster.request import JobRequest
from study.cluster.slurm.client import Job, Slurm, SlurmError
from study.cluster.slurm.options import SbatchOptions, job_options, stack_gigabytes
from study.cluster.slurm.submission import EXIT_MARK, Role, Submission
from study.preflight.costs import Costs
from study.preflight.process import PreflightProcess
from study.scheduling.runtime import copy_code
from study.store.folder import Folder
from study.support.display import Display
from study.support.errors import AlreadyRunning, StudyError
from study.support.privacy.user_state import read_note, state_folder, write_note
from study.support.processes.exits import FAILED, INTERRUPTED
from study.tracking.target import Target, sqlite_uri

LOG_SECONDS = 0.5  # between reads of the log
LONGEST_PAUSE = 30.0  # between looks at the queue
ROLES: tuple[Role, ...] = ("driver", "worker")


class Flags(NamedTuple):
    """The options of `submit` that only SLURM takes."""

    workers: int
    sbatch: str
    driver_sbatch: str
    dry_run: bool


def submit(request: JobRequest, flags: Flags, detach: bool, display: Display) -> int:
    slurm = Slurm()
    if not flags.dry_run and not shutil.which("sbatch"):
        raise StudyError(
            "--slurm: this machine has no `sbatch`; submit from the cluster's login node"
        )
    request, submission = _planned(request, flags, display)
    if flags.dry_run:
        return _print_scripts(submission, display)
    for role in ROLES:
        with _naming_options(submission, role):
            slurm.check(
                submission.options(role, flags.workers, is_first=True), submission.script(role)
            )
    job_id = _queue(request, submission, slurm)
    display.say(f"Submitted {submission.name} as job {job_id}. Its log is {submission.log}")
    if detach:
        _suggest(submission, display)
        return 0
    return _follow(submission, slurm, display)


@contextmanager
def _naming_options(submission: Submission, role: Role) -> Iterator[None]:
    try:
        yield
    except SlurmError as error:
        options = submission.sbatch.first_driver if role == "driver" else submission.sbatch.worker
        raise StudyError(
            f"{error}. That was for the {role}'s job, with {shlex.join(options)}. Nothing is "
            "queued; check --sbatch, and see --driver-sbatch for options of the driver alone"
        ) from None


def _planned(request: JobRequest, flags: Flags, display: Display) -> tuple[JobRequest, Submission]:
    given = SbatchOptions(flags.sbatch, "--sbatch")
    for_driver = SbatchOptions(flags.driver_sbatch, "--driver-sbatch")
    root = Path(request.root).resolve()
    if unusable := set(":\\\n") & set(str(root)):  # PYTHONPATH, or the name of a log, cannot.
        raise StudyError(
            f"--out: on SLURM, the path may not hold {unusable.pop()!r}, as {root} does"
        )
    Folder(root / request.study.name).refuse_if_foreign()
    with closing(PreflightProcess(request.study.resources.check_seconds)) as preflight:
        request, study = request.checked(preflight, display)
        costs = Costs(study, preflight, display)
        options = job_options(study, costs, given, for_driver)
        memory = stack_gigabytes(study, costs, given)
    if file := request.tracking_uri and Target(root, request.tracking_uri).file:
        request = replace(request, tracking_uri=sqlite_uri(file))  # The job has another folder.
    stack = study.resources.cpus, memory, study.has_user_code
    tag = secrets.token_hex(4)
    return request, Submission(study.name, root, tag, options, flags.workers, *stack)


def _print_scripts(submission: Submission, display: Display) -> int:
    headings = "The driver's job:", "The workers' jobs, which the driver submits as it needs them:"
    for role, heading in zip(ROLES, headings, strict=True):
        command = shlex.join(
            ["sbatch", *submission.options(role, submission.most_workers, is_first=True)]
        )
        display.say(f"# {heading}\n{command} <<'SCRIPT'\n{submission.script(role)}SCRIPT\n")
    return 0


def _queue(request: JobRequest, submission: Submission, slurm: Slurm) -> str:
    name, notes = submission.name, _notes(slurm)
    if (earlier := read_note(f"{notes}/{name}")) and Submission.parse(
        earlier
    ).clean_up_and_list_jobs(slurm):
        raise StudyError(
            f"{name}: this study is already running on SLURM; `status` and `stop` see it"
        )
    with Folder(submission.root / name).lock():
        try:
            submission.create()
            copy_code(submission.code)
            request.write(submission.code)
            with _naming_options(submission, "driver"):
                options = submission.options("driver", is_first=True)
                job_id = slurm.submit(options, submission.script("driver"))
            write_note(f"{notes}/{name}", submission.dump())
        except BaseException:
            with suppress(SlurmError):
                slurm.cancel(submission.jobs(slurm))
            shutil.rmtree(submission.folder, ignore_errors=True)
            raise
    return job_id


def _notes(slurm: Slurm) -> str:
    """Return the name of the notes' folder. Several clusters may share a home folder."""
    return f"slurm/{slurm.cluster_name()}"


def _submissions(slurm: Slurm, name: str | None) -> list[Submission]:
    """Return the latest submission of the named study, or of each, oldest first."""
    notes = sorted((state_folder() / _notes(slurm)).glob("*"), key=lambda x: x.stat().st_mtime)
    if name and name not in (known := [note.name for note in notes]):
        raise StudyError(
            f"{name}: you have submitted no such study to this SLURM; it has "
            f"{', '.join(known) or 'none'}"
        )
    return [Submission.parse(note.read_bytes()) for note in notes if name in (None, note.name)]


def _suggest(submission: Submission, display: Display) -> None:
    for command in ("status", "stop"):
        display.say(f"  capacity-study {command} {display.quoted(submission.name)} --slurm")


def _follow(submission: Submission, slurm: Slurm, display: Display) -> int:
    """Print the driver's log until the study has ended, and its jobs have left the queue."""
    seen, pause, next_look, said, is_over = 0, LOG_SECONDS, 0.0, "", False
    try:
        while not is_over:
            time.sleep(LOG_SECONDS)
            if time.monotonic() >= next_look:
                try:
                    is_over = not (jobs := submission.clean_up_and_list_jobs(slurm))
                    if (waiting := _waiting(submission, jobs)) and waiting != said:
                        display.say(said := waiting)
                except SlurmError as error:
                    display.warn(f"the study goes on, and is still followed. {error}")
                next_look, pause = time.monotonic() + pause, min(1.5 * pause, LONGEST_PAUSE)
            for line in submission.read_log().split("\n")[seen:-1]:
                seen += 1
                if line.startswith(EXIT_MARK):
                    next_look, pause = 0.0, LOG_SECONDS
                else:
                    display.say(line.removeprefix(STATUS_MARK))
    except KeyboardInterrupt:
        display.warn("stopped watching; the study goes on")
        _suggest(submission, display)
        raise
    return FAILED if (code := submission.exit_code()) is None else code


def _waiting(submission: Submission, jobs: list[Job]) -> str:
    drivers = submission.of_role("driver", jobs)
    if drivers and drivers[0].is_queued and drivers[0].reason != "None":
        return f"The driver waits in SLURM's queue ({drivers[0].reason})"
    return ""


def _state(submission: Submission, jobs: list[Job]) -> str:
    drivers, workers = (submission.of_role(role, jobs) for role in ROLES)
    if (code := submission.exit_code()) is not None or not drivers:
        return {0: "succeeded", INTERRUPTED: "stopped"}.get(
            FAILED if code is None else code, "failed"
        )
    queued = sum(job.is_queued for job in workers)
    counts = f"job {drivers[0].id}; workers: {len(workers) - queued} running, {queued} queued"
    return f"{'queued' if drivers[0].is_queued else 'running'} ({counts})"


def status(name: str | None, follow: bool, display: Display) -> int:
    slurm = Slurm()
    if not (submissions := _submissions(slurm, name)):
        display.say("You have submitted no study to this SLURM.")
    for submission in submissions:
        jobs = submission.clean_up_and_list_jobs(slurm)
        latest = _waiting(submission, jobs) or latest_status(submission.read_log())
        display.say(f"{submission.name}: {_state(submission, jobs)}. {latest}")
    return _follow(submissions[-1], slurm, display) if follow and submissions else 0


def stop(name: str, display: Display) -> None:
    (submission,), pause = _submissions(slurm := Slurm(), name), LOG_SECONDS
    if submission.exit_code() is not None:
        display.say(f"{name} had already ended.")
    # It cancels again and again, as the driver may have queued another job meanwhile.
    while jobs := submission.clean_up_and_list_jobs(slurm):
        slurm.cancel(jobs)
        time.sleep(pause := min(1.2 * pause, LONGEST_PAUSE))
    display.say(
        f"{name}: {_state(submission, [])}. Finished trials are kept, and submitting again resumes."
    )


def fetch(path: Path, root: str | None, display: Display) -> int:
    """Copy a study's records from where its jobs write them, or from `root`, to `path`."""
    origin = Path(root).expanduser() if root else _submissions(Slurm(), path.name)[0].root
    source = origin / path.name
    try:
        return fetching.fetch(path, lambda folder: fetching.from_folder(folder, source), display)
    except AlreadyRunning:
        if path.resolve() != source.resolve():
            raise
    report = f"capacity-study report {display.quoted(path)} --to FOLDER"
    display.say(f"{path.name} is running, and writes its records straight to {path}.")
    display.say(f"For a report of those so far: {report}")
    return 0
