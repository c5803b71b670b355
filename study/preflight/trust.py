"""Running the code in a results folder only if this user has run it before, or allows it."""

import hashlib
import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from study.settings.study_file.concealment import hide_folders, paths_in
from study.settings.trials import Trial
from study.settings.user_files.attachments import Attachment, code_with_declared_files, unpacked
from study.settings.user_files.undeclared import edited_files
from study.store.folder import MANIFEST
from study.support.errors import StudyError
from study.support.privacy.placeholders import keep, values_in
from study.support.privacy.user_state import read_note, state_folder, write_note


def trust_user_code(attachments: dict[str, Attachment], warn: Callable[[str], None]) -> None:
    """Let this user open a study's results later: trust its code, and keep its hidden values."""
    codes = [a for a in code_with_declared_files(attachments).values() if a.module]
    values = values_in(" ".join(paths_in(hide_folders(attachments))))
    try:
        _trust(codes)
        keep(values | {name: x for a in codes for name, x in a.values.items()})
    except OSError as error:
        warn(
            f"{state_folder()} cannot be written ({error.strerror}), so `evaluate` will not know "
            "this study's code as yours; set XDG_STATE_HOME to a folder of yours"
        )


def allow_code(results: Path, trials: list[Trial], trust_code: bool) -> None:
    """Raise `StudyError` unless these trials' code may run, and would read what it read then."""
    used = {name: a for trial in trials for name, a in trial.attachments.items() if a.module}
    if trust_code:
        with suppress(OSError):  # Without a note, the next call only has to allow it again.
            _trust(used.values())
    elif new := [name for name, a in used.items() if not read_note(f"trusted/{_fingerprint(a)}")]:
        places = "; ".join(_unpack_for_reading(name, used[name], results) for name in new)
        raise StudyError(
            f"{results} holds code that you have not run before, and it could do anything "
            f"that you can. Read it first: {places}. To run it, add --trust-code, or in Python "
            "trust_code=True"
        )
    if changed := [path for code in used.values() for path in edited_files(code)]:
        raise StudyError(
            f"{changed[0]} has changed since the learners of {results.name} were trained with it. "
            "Restore that file, or let `run` train them again"
        )


def _trust(codes: Iterable[Attachment]) -> None:
    """Note that this user runs this code, as its trials carry it. Raises `OSError`."""
    for code in codes:
        for variant in (code, replace(code, local=False)):
            write_note(f"trusted/{_fingerprint(variant)}", b"yes")


def _fingerprint(code: Attachment) -> str:
    """Return a digest of all that would run. The stored digest is only its author's word."""
    declared = sorted(hashlib.sha256(unpacked(file.content)).hexdigest() for file in code.declared)
    # Local code also sees the other files of its folders.
    folders = [code.root, code.folder] if code.local else []
    content = [code.module, code.name, code.files, declared, folders]
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _unpack_for_reading(reference: str, code: Attachment, results: Path) -> str:
    """Unpack the code outside the results, where only its author vouches for any other copy."""
    files = {name: text.encode() for name, text in code.files.items()}
    files |= {f"declared/{file.name}": unpacked(file.content) for file in code.declared}
    what = f"{reference!r} is {code.name!r} of the module {code.module!r}"
    if not code.files:
        what += ", as installed here"
    if not files:
        return what
    folder = f"to_read/{_fingerprint(code)[:16]}"
    try:
        for number, (name, content) in enumerate(files.items(), 1):
            # Flat and numbered, so that no name leads out of the folder or hides another file.
            write_note(f"{folder}/{number}-{name.replace('/', '-')}", content)
    except (OSError, ValueError):
        return f"{what}, and its files are under `attachments` in {results / MANIFEST}"
    return f"{what}, and its files are unpacked in {state_folder() / folder}"
