"""What a submitted job is asked to do. It travels as a file beside our code."""

import gzip
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import TypeAdapter

from study.preflight.checks import check_study
from study.preflight.process import PreflightProcess
from study.scheduling.runtime import REQUEST_FILE
from study.settings.study_file.study import Study
from study.settings.user_files.attachments import for_other_machine
from study.store.s3_bucket import check_uri
from study.support.display import Display
from study.support.errors import StudyError
from study.support.privacy.secrets import redact
from study.tracking.target import Target


@dataclass(frozen=True)
class JobRequest:
    study: Study  # already read and checked, so the head needs none of the user's files
    root: str  # On a Ray head it starts from the home folder, and `submit` fills an empty one in.
    storage: str | None
    tracking_uri: str | None

    def checked(self, preflight: PreflightProcess, display: Display) -> tuple["JobRequest", Study]:
        """Return the request as a job gets it, and the study as its rehearsal has completed it."""
        if self.storage:
            check_uri(self.storage)
        if (uri := Target.of(Path(self.root), self.tracking_uri).remote) and redact(uri) != uri:
            raise StudyError(
                f"tracking URI {redact(uri)}: a job's settings are stored on the cluster, so they "
                "may hold no credential; set MLFLOW_TRACKING_USERNAME and _PASSWORD on the head, "
                "or for SLURM here"
            )
        context = self.study.context
        context = replace(context, attachments=for_other_machine(context.attachments))
        study = replace(self.study, context=context)
        return replace(self, study=study, tracking_uri=uri), check_study(study, preflight, display)

    def write(self, folder: Path) -> None:
        (folder / REQUEST_FILE).write_bytes(gzip.compress(TypeAdapter(JobRequest).dump_json(self)))

    @classmethod
    def read(cls, folder: Path) -> "JobRequest":
        return TypeAdapter(cls).validate_json(gzip.decompress((folder / REQUEST_FILE).read_bytes()))
