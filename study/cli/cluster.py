"""The commands that manage a study on a Ray cluster or on SLURM."""

import os
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from study.cli.arguments import (
    Out,
    Storage,
    StudyAndOverrides,
    TrackingUri,
    argument,
    display,
    given_study,
    option,
    path_option,
)
from study.support.errors import StudyError
from study.support.paths import typed_path

ADDRESS_VARIABLE = "RAY_API_SERVER_ADDRESS"
DEFAULT_WORKERS = 4

Name = Annotated[str, argument("NAME", "A submitted study's name, or its file.")]
_ADDRESS_HELP = f"A Ray head, as http://HOST:8265. Default: {ADDRESS_VARIABLE}."
Address = Annotated[str | None, option("URL", _ADDRESS_HELP)]
OnSlurm = Annotated[bool, Option("--slurm", help="Use the SLURM of this machine.")]
_HEAD_HELP = "Results on the cluster. Default on Ray: ~/capacity-study/results."
HeadOut = Annotated[str | None, option("ROOT", _HEAD_HELP)]
_OUT = path_option("ROOT", "SLURM: where results go, which all nodes must see. Default: results.")
_WORKERS = option("N", f"SLURM: the most worker jobs. Default: {DEFAULT_WORKERS}.", min=1, max=1000)
_SBATCH = option('"OPTIONS"', "SLURM: for sbatch. Cores, memory and GPUs are each worker's.")
_DRIVER_SBATCH = option('"OPTIONS"', "SLURM: more for sbatch, for the driver's job alone.")
_DRY_RUN = Option("--dry-run", help="SLURM: print the jobs' scripts; submit nothing.")


def given_name(name_or_file: str) -> str:
    """Return a study's name, given as itself or by the file that was submitted."""
    from study.settings.document import Node
    from study.settings.kinds import FolderName
    from study.settings.study_file.study import read_study

    if os.path.isfile(typed_path(name_or_file)):
        return read_study(name_or_file).name
    return str(FolderName().read("NAME", Node(name_or_file, "command line", quoted=True)))


def ray_address(address: str | None, slurm: bool) -> str | None:
    """Return the address of the Ray cluster that is meant, or None if SLURM is."""
    if slurm and address:
        raise StudyError("--slurm starts a Ray of its own, and takes no --address")
    if not (slurm or (address := address or os.environ.get(ADDRESS_VARIABLE))):
        raise StudyError("say which cluster, with --address http://HOST:8265 or with --slurm")
    return address


def submit(
    arguments: StudyAndOverrides = None,
    address: Address = None,
    slurm: OnSlurm = False,
    detach: Annotated[bool, Option("--detach", help="Return once it is sent.")] = False,
    head_out: HeadOut = None,
    tracking_uri: TrackingUri = None,
    storage: Storage = None,
    out: Annotated[Path | None, _OUT] = None,
    workers: Annotated[int | None, _WORKERS] = None,
    sbatch: Annotated[list[str] | None, _SBATCH] = None,
    driver_sbatch: Annotated[list[str] | None, _DRIVER_SBATCH] = None,
    dry_run: Annotated[bool, _DRY_RUN] = False,
) -> None:
    """Run a study as a Ray job, or as SLURM jobs. Submitting it again resumes it."""
    address = ray_address(address, slurm)
    only_slurm = {
        "--out": out,
        "--workers": workers,
        "--sbatch": sbatch,
        "--driver-sbatch": driver_sbatch,
        "--dry-run": dry_run,
    }
    if address and (given := [flag for flag, value in only_slurm.items() if value]):
        advice = "; on a Ray cluster, --head-out says where results go" if out else ""
        raise StudyError(f"{given[0]} needs --slurm{advice}")
    if out and head_out:
        raise StudyError("on SLURM, --out and --head-out mean the same; give one")
    study = given_study(arguments)
    from study.cluster.request import JobRequest

    if address:
        from study.cluster import commands

        request = JobRequest(study, head_out or "", storage, tracking_uri)
        raise typer.Exit(commands.submit(request, address, detach, display()))
    from study.cluster.slurm import commands as on_slurm

    request = JobRequest(
        study, str(out or typed_path(head_out or "results")), storage, tracking_uri
    )
    texts = " ".join(sbatch or ()), " ".join(driver_sbatch or ())
    flags = on_slurm.Flags(workers or DEFAULT_WORKERS, *texts, dry_run)
    raise typer.Exit(on_slurm.submit(request, flags, detach, display()))


def status(
    name: Annotated[str | None, argument("[NAME]", "Default: all.")] = None,
    address: Address = None,
    slurm: OnSlurm = False,
    follow: Annotated[bool, Option("--follow", help="Stream its progress.")] = False,
) -> None:
    """Show how submitted studies stand."""
    name = name and given_name(name)
    if address := ray_address(address, slurm):
        from study.cluster import commands

        raise typer.Exit(commands.status(name, address, follow, display()))
    from study.cluster.slurm import commands as on_slurm

    raise typer.Exit(on_slurm.status(name, follow, display()))


def stop(name: Name, address: Address = None, slurm: OnSlurm = False) -> None:
    """Stop a submitted study. Its finished trials are kept."""
    if address := ray_address(address, slurm):
        from study.cluster import commands

        return commands.stop(given_name(name), address, display())
    from study.cluster.slurm import commands as on_slurm

    on_slurm.stop(given_name(name), display())


def fetch(
    name: Name,
    address: Address = None,
    slurm: OnSlurm = False,
    storage: Storage = None,
    out: Out = Path("results"),
    head_out: HeadOut = None,
) -> None:
    """Bring a study's results home, from the cluster or from --storage, and write its outputs."""
    from study.cluster import fetching

    path = out / given_name(name)
    if storage:
        source = partial(fetching.from_bucket, storage=storage)
    elif not (address or slurm or os.environ.get(ADDRESS_VARIABLE)):
        raise StudyError("fetch: say from where, with --address, --slurm or --storage")
    elif address := ray_address(address, slurm):
        from study.cluster.commands import Cluster, from_head

        source = partial(from_head, cluster=Cluster(address), root=head_out)
    else:
        from study.cluster.slurm import commands as on_slurm

        raise typer.Exit(on_slurm.fetch(path, head_out, display()))
    raise typer.Exit(fetching.fetch(path, source, display()))
