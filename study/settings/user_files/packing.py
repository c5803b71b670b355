"""The content of a user's file, read up to a limit and packed as text that JSON can carry."""

import base64
import zlib
from pathlib import Path

MAX_BYTES = 50_000_000  # of one file


def read_limited(path: Path) -> bytes:
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise ValueError(f"{path} is over the limit of {MAX_BYTES / 1e6:g} MB for one file")
    return content


def packed(content: bytes) -> str:
    return base64.b64encode(zlib.compress(content)).decode()


def unpacked(text: str) -> bytes:
    return zlib.decompress(base64.b64decode(text))
