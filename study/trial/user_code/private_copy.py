"""The private copy of the user's files from which their code runs.

It holds the code and the declared files as they were when the study was read, each at its original
path under a temporary folder. So paths from the working folder and from `__file__` find them on any
machine, and editing a file disturbs no trial. Where the code is `local`, links stand for whatever
else lies in those folders.
"""

import os
import tempfile
from contextlib import suppress
from pathlib import Path

from study.settings.user_files.attachments import Attachment
from study.settings.user_files.packing import unpacked
from study.support.copies import PREFIX


class Copy:
    def __init__(self, code: Attachment) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix=PREFIX)
        self.top = Path(self._scratch.name).resolve()
        contents = {file.path: unpacked(file.content) for file in code.declared}
        contents |= {f"{code.root}/{name}": text.encode() for name, text in code.files.items()}
        folders = {self.of(code.root), self.of(code.folder)}
        folders |= {self.of(path).parent for path in contents}
        for folder in folders:
            folder.mkdir(parents=True, exist_ok=True)
        for path, content in contents.items():
            self.of(path).write_bytes(content)
        if code.local:
            above = {parent for folder in folders for parent in folder.parents}
            for folder in folders | {x for x in above if x.is_relative_to(self.top)}:
                self._link_the_rest(folder)

    def of(self, path: str) -> Path:
        """The copy's place for an absolute path, which cannot lead out of it."""
        return self.top.joinpath(*Path(os.path.normpath(f"/{path}")).parts[1:])

    def _link_the_rest(self, folder: Path) -> None:
        with suppress(PermissionError, FileNotFoundError):  # It may be another machine's folder.
            for entry in os.scandir("/" / folder.relative_to(self.top)):
                # Other Python files stay out, as they would run without being in the digest.
                python = entry.name.endswith((".py", "__pycache__"))
                if not python and not os.path.lexists(link := folder / entry.name):
                    link.symlink_to(entry.path)
