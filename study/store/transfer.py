"""The intake of a study's files from a cluster or a bucket. No whole trial is replaced."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from study.store.files import write_atomically
from study.store.folder import MANIFEST, Folder
from study.store.formats import Damaged, Manifest

_STORED = re.compile(r"(records|failures|logs)/[0-9a-f]{16}\.(json|safetensors|log)")


def is_stored(name: str) -> bool:
    """Return whether a name is that of a file that we keep, and so lies within the folder."""
    return name == MANIFEST or bool(_STORED.fullmatch(name))


def complete_files(folder: Folder) -> set[str]:
    """Return the files of the trials that are whole."""
    names = set[str]()
    for trial_id in folder.recorded_ids():
        with suppress(Damaged):
            if record := folder.record(trial_id):
                folder.weights(trial_id, record.weights_sha256)
                names.update(f"records/{trial_id}.{kind}" for kind in ("json", "safetensors"))
    return names


def receive(folder: Folder, files: Iterable[tuple[str, bytes]]) -> int:
    """Store the files, and return the number of records. Weights must come before their record."""
    count = 0
    for name, content in files:
        if name == MANIFEST:
            with suppress(Damaged):
                folder.write_manifest(Manifest.parse(content, name))
        elif is_stored(name):
            trial_id = Path(name).stem
            if name.startswith("records/") and folder.record_path(trial_id).exists():
                folder.set_aside(trial_id)  # It was not `complete_files`, so it is not whole.
            write_atomically(folder.path / name, content)
            count += name.startswith("records/") and name.endswith(".json")
    return count
