"""A copy of a study's records in S3-compatible storage, for a head that may vanish.

The folder on disk stays the source of truth. Uploads never hold up a study, and after one has
failed, it goes again with the next.
"""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.parse import parse_qsl, urlsplit

import pyarrow
from pyarrow import fs

from study.store.folder import Folder, is_stored
from study.support import proxies
from study.support.errors import StudyError
from study.support.privacy.secrets import one_line, redact

DOWNLOADS_AT_ONCE = 16
PROBE = ".writable"  # It stays, as a bucket may allow writing and forbid deleting.
PAUSE_SECONDS = 15  # after a failed upload


def check_uri(uri: str) -> None:
    if not uri.startswith("s3://") or not urlsplit(uri).netloc:
        raise StudyError(f"--storage {redact(uri)}: expected s3://BUCKET/FOLDER")
    if redact(uri) != uri:
        raise StudyError(
            "--storage: put the credentials in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, not in "
            "the address"
        )


class S3Mirror:
    def __init__(self, uri: str, folder: Folder) -> None:
        """List the study's files in the bucket, or raise `StudyError` if it does not answer."""
        check_uri(uri)
        self.uri, self.folder = uri, folder
        self.problem: str | None = None  # why the copy is behind
        self._unsent: dict[str, None] = {}  # in order, so that weights go before their record
        self._paused_until = 0.0
        with self._explain_errors():
            self._store, prefix = fs.FileSystem.from_uri(uri)
            if self._store.get_file_info(prefix.partition("/")[0]).type == fs.FileType.NotFound:
                raise FileNotFoundError("no such bucket")
            self._prefix = f"{prefix.rstrip('/')}/{folder.path.name}/"
            listing = fs.FileSelector(self._prefix[:-1], allow_not_found=True, recursive=True)
            paths = (info.path for info in self._store.get_file_info(listing))
        self.names = set(filter(is_stored, (x.removeprefix(self._prefix) for x in paths)))

    @contextmanager
    def _explain_errors(self, what: str = "") -> Iterator[None]:
        try:
            yield
        except (OSError, pyarrow.ArrowException) as error:
            options = dict(parse_qsl(urlsplit(self.uri).query))
            host = options.get("endpoint_override")  # of a store other than AWS's
            advice = proxies.advice(f"{options.get('scheme', 'https')}://{host}" if host else "")
            raise StudyError(
                f"--storage {self.uri}: {what}{one_line(error)}; check it, and the AWS credentials"
                + (f".{advice}" if advice else "")
            ) from None

    def pull(self) -> int:
        """Download the manifest and what the folder lacks, and return the number of records."""
        wanted = sorted(self.names - self.folder.complete_files(final=True), reverse=True)
        with self._explain_errors(), ThreadPoolExecutor(DOWNLOADS_AT_ONCE) as threads:
            return self.folder.receive(threads.map(self._download, wanted))

    def _differing(self) -> list[str]:
        """Return the files of the trials that are whole here, and not the same in the bucket."""
        held = self.folder.complete_files()
        both = [name for name in held & self.names if name.endswith(".json")]
        with self._explain_errors(), ThreadPoolExecutor(DOWNLOADS_AT_ONCE) as threads:
            theirs, ours = threads.map(self._download, both), self.folder.path
            same = {n.removesuffix(".json") for n, x in theirs if x == (ours / n).read_bytes()}
        differing = (n for n in held if n.partition(".")[0] not in same or n not in self.names)
        return sorted(differing, reverse=True)

    def _download(self, name: str) -> tuple[str, bytes]:
        with self._store.open_input_stream(self._prefix + name) as stream:
            return name, stream.read()

    @contextmanager
    def keep_in_sync(self, warn: Callable[[str], None]) -> Iterator[None]:
        """Pull, upload what the bucket lacks or has otherwise, and then whatever is written."""
        with self._explain_errors("it cannot be written to: "):
            self._upload(PROBE, b"")
        behind = self._differing()
        self.pull()
        with ThreadPoolExecutor(1, "mirror") as thread:
            self.folder.on_write = lambda name: thread.submit(self._send, name)
            thread.submit(self._send, *behind)
            try:
                yield
            finally:
                thread.shutdown()
                self._paused_until = 0.0
                self._send()
                if self.problem:
                    warn(
                        f"{self.uri} is behind ({self.problem}). The results folder is whole, and "
                        "the same command sends the rest"
                    )

    def _send(self, *names: str) -> None:
        self._unsent |= dict.fromkeys(names)
        if time.monotonic() < self._paused_until:
            return
        try:
            for name in list(self._unsent):
                if (path := self.folder.path / name).exists():  # A record replaces a failure.
                    self._upload(name, path.read_bytes())
                del self._unsent[name]
            self.problem = None
        except (OSError, pyarrow.ArrowException) as error:
            self.problem, self._paused_until = one_line(error), time.monotonic() + PAUSE_SECONDS

    def _upload(self, name: str, content: bytes) -> None:
        with self._store.open_output_stream(self._prefix + name) as stream:
            stream.write(content)
