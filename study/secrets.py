"""Keeping credentials out of messages and stored text."""

import os
import re

_USER_INFO = re.compile(r"(?<=://)[^/\s]*@")
_SECRET_NAME = re.compile(r"TOKEN(?!_PATH)|PASSWORD|SECRET|ACCESS_KEY|API_KEY")
_SHORTEST = 6  # a shorter value, such as "1" or "true", would blank ordinary words


def redact(text: str) -> str:
    """Blanks the user and password of each URL, and the values of secret-looking variables."""
    for name, value in os.environ.items():
        if _SECRET_NAME.search(name) and len(value) >= _SHORTEST:
            text = text.replace(value, "***")
    return _USER_INFO.sub("***@", text)


def one_line(error: BaseException) -> str:
    return redact(f"{type(error).__name__}: {' '.join(str(error).split())}")[:400]
