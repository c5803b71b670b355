"""What a job is asked to do. It travels as a file beside our code."""

import gzip
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from study.scheduling.bundle import ORDER
from study.settings.study_file.study import Study


@dataclass(frozen=True)
class Order:
    study: Study  # already read and checked, so the head needs none of the user's files
    root: str  # on the head, from its home folder
    storage: str | None
    tracking_uri: str | None

    def write(self, folder: Path) -> None:
        (folder / ORDER).write_bytes(gzip.compress(TypeAdapter(Order).dump_json(self)))

    @staticmethod
    def read(folder: Path) -> "Order":
        return TypeAdapter(Order).validate_json(gzip.decompress((folder / ORDER).read_bytes()))
