"""A copy of a study's records in S3-compatible storage, for a head that may vanish.

The folder on disk stays the source of truth. Uploads never hold up a study, and after one has
failed, it goes again with the next.
"""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from study.store.folder import MANIFEST, Folder, is_stored
from study.store.s3_bucket import ERRORS, REQUESTS_AT_ONCE, BucketFolder
from study.support.privacy.secrets import one_line

PROBE = ".writable"  # It stays, as a bucket may allow writing and forbid deleting.
PAUSE_SECONDS = 15  # after a failed upload
MANIFEST_SECONDS = 60  # between uploads of the manifest, which a search writes again and again


class S3Mirror:
    def __init__(self, uri: str, folder: Folder) -> None:
        """List the study's files in the bucket, or raise `StudyError` if it does not answer."""
        self.bucket, self.folder = BucketFolder(uri, folder.path.name), folder
        self.names = set(filter(is_stored, self.bucket.names))
        self.problem: str | None = None  # why the copy is behind
        self._unsent: dict[str, None] = {}  # in order, so that weights go before their record
        self._held: set[str] = set()  # files that are likely to be written again soon
        self._paused_until = self._manifest_due = 0.0

    def _is_same(self, name: str) -> bool:
        with suppress(FileNotFoundError):
            return self.bucket.holds(name, (self.folder.path / name).read_bytes())
        return False

    def pull(self) -> int:
        """Download what the folder lacks or has otherwise, and return the number of records."""
        final = self.folder.complete_files(final=True)
        # A failure stays in the bucket after its trial has got a record.
        spent = {f"failures/{Path(name).stem}.json" for name in final}
        unsure = self.names - final - spent
        # A trial that is not whole here is set aside, so it needs both of its files again.
        lacking = {x for x in unsure - self.folder.complete_files() if x.startswith("records/")}
        wanted = sorted((x for x in unsure if x in lacking or not self._is_same(x)), reverse=True)
        with self.bucket.explaining_errors(), ThreadPoolExecutor(REQUESTS_AT_ONCE) as threads:
            contents = threads.map(self.bucket.download, wanted)
            return self.folder.receive(zip(wanted, contents, strict=True))

    @contextmanager
    def keep_in_sync(self, warn: Callable[[str], None]) -> Iterator[None]:
        """Pull, upload what the bucket lacks or has otherwise, and then whatever is written."""
        with self.bucket.explaining_errors("it cannot be written to: "):
            self.bucket.upload(PROBE, b"")
        earlier = sorted(self.folder.complete_files(), reverse=True)
        self.pull()
        with ThreadPoolExecutor(1, "mirror") as thread:
            self.folder.on_write = lambda name, draft: thread.submit(self._written, name, draft)
            thread.submit(self._send, *earlier)
            try:
                yield
            finally:
                thread.shutdown()
                self._paused_until = 0.0
                self._send(*sorted(self._held, reverse=True))
                if self.problem:
                    warn(
                        f"{self.bucket.uri} is behind ({self.problem}). The results folder is "
                        "whole, and the same command sends the rest"
                    )

    def _written(self, name: str, draft: bool) -> None:
        """Send a file, or hold a draft until its trial or the run ends."""
        if draft or name == MANIFEST:
            self._held.add(name)
        else:
            log = {f"logs/{Path(name).stem}.log"} & self._held
            self._held -= {name, *log}
            self._send(name, *log)
        if MANIFEST in self._held and time.monotonic() >= self._manifest_due:
            self._manifest_due = time.monotonic() + MANIFEST_SECONDS
            self._held.remove(MANIFEST)
            self._send(MANIFEST)

    def _send(self, *names: str) -> None:
        self._unsent |= dict.fromkeys(names)
        if time.monotonic() < self._paused_until:
            return
        try:
            for name in list(self._unsent):
                path = self.folder.path / name
                # A record replaces a failure.
                if path.exists() and not self.bucket.holds(name, content := path.read_bytes()):
                    self.bucket.upload(name, content)
                del self._unsent[name]
            self.problem = None
        except ERRORS as error:
            self.problem, self._paused_until = one_line(error), time.monotonic() + PAUSE_SECONDS
