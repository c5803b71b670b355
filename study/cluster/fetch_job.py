"""The program that `fetch` runs on the head, and the reader of its output.

It prints a study's files, as the Jobs API carries nothing back but logs. So `fetch` needs no port
and no key beyond those of `submit`. It travels alone, and imports only Python's own modules.
"""

import base64
import json
import os
import signal
import sys
import time
import zlib
from pathlib import Path

REQUEST = "request.json"
MARK = "@@ "  # starts our lines; Ray writes its own to the same log
MORE, END = "more", "end"
MAX_BYTES = 32 * 2**20  # for one job, whose log the head reads into memory
LINGER_SECONDS = 900  # for `fetch` to read the log, if it never says that it has


def stored_files(folder: Path) -> list[str]:
    """Return the names of the files that `fetch` brings, with weights before their record."""
    records = sorted(folder.glob("records/[!.]*"), reverse=True)
    others = ("failures/*.json", "logs/*.log", "manifest.json")
    paths = [*records, *(path for pattern in others for path in folder.glob(pattern))]
    return [path.relative_to(folder).as_posix() for path in paths]


def main() -> None:
    request = json.loads(Path(REQUEST).read_text())
    folder = Path.home() / Path(request["root"]).expanduser() / request["name"]
    held, sent = set(request["held"]), 0
    for name in stored_files(folder):
        if name in held:
            continue
        if sent > MAX_BYTES:
            return print(MARK + MORE)
        content = base64.b64encode(zlib.compress((folder / name).read_bytes(), 1)).decode()
        print(f"{MARK}{name} {content}")
        sent += len(content)
    print(MARK + END)


def is_complete(log: str) -> bool:
    return any(f"{MARK}{word}\n" in log for word in (MORE, END))


def unpack(log: str) -> tuple[dict[str, bytes], bool]:
    """Return the files in a complete log, and whether the head has more to send."""
    *lines, last = (line.split()[1:] for line in log.splitlines() if line.startswith(MARK))
    files = {name: zlib.decompress(base64.b64decode(content)) for name, content in lines}
    return files, last == [MORE]


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        main()
        sys.stdout.flush()
        time.sleep(LINGER_SECONDS)
    except SystemExit:  # `fetch` has read the log, and stops this job.
        pass
    os.ftruncate(sys.stdout.fileno(), 0)  # Ray keeps the log even of a deleted job.
