"""What a submitted job is asked to do. It travels as a file beside our code."""

import gzip
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from study.scheduling.runtime import REQUEST_FILE
from study.settings.study_file.study import Study


@dataclass(frozen=True)
class JobRequest:
    study: Study  # already read and checked, so the head needs none of the user's files
    root: str  # on the head, from its home folder; `submit` fills an empty one in
    storage: str | None
    tracking_uri: str | None

    def write(self, folder: Path) -> None:
        (folder / REQUEST_FILE).write_bytes(gzip.compress(TypeAdapter(JobRequest).dump_json(self)))

    @classmethod
    def read(cls, folder: Path) -> "JobRequest":
        return TypeAdapter(cls).validate_json(gzip.decompress((folder / REQUEST_FILE).read_bytes()))
