"""Keeping credentials out of messages and stored text."""

import os
import re

_USER_INFO = re.compile(r"(?<=://)\S*@|(?<![\w/:])[\w.-]+:(?!//)\S+@")
_SECRET_VALUE = re.compile(
    r"(?i)([?&;]\w*(?:password|passwd|pwd|token|secret|key|signature)=)[^&;\s]+"
)
_SECRET_NAME = re.compile(r"TOKEN(?!_PATH)|PASSWORD|SECRET|ACCESS_KEY|API_KEY")
_SHORTEST = 6  # a shorter value, such as "1" or "true", would blank ordinary words

# The last words of the names of arguments. Some mark a secret, and some may do so.
_SURELY = re.compile(
    r"(?:^|_)(?:pass(?:word|wd|phrase)|pwd|secret|credentials?|auth|authorization|cookie"
    r"|(?:api|access|secret|private|auth|licen[cs]e)_?keys?(?:_id)?"
    r"|(?:api|access|auth|bearer|session|refresh|hf|hub|huggingface|github|gh)_?tokens?)$"
)
_PERHAPS = re.compile(r"(?:^|_)(?:key|token|pass|pat)$|(?:^|_)(?:password|secret|api_?key)_")
_RANDOM = re.compile(r"(?=.*\d)[\w.+/=:-]{12,}|[\w-]{20,}")
_ISSUED = re.compile(
    r"\b(?:sk-|hf_|gh[opsu]_|github_pat_|glpat-|xox[bp]-|AKIA)(?=[\w-]*[A-Z\d])[\w-]{16,}"
    r"|Bearer \S{8,}|-----BEGIN [A-Z ]*PRIVATE KEY"
)
# As in a connection string, or among a program's flags.
_EMBEDDED = re.compile(r"(?i)(--)?\b(?:password|passwd|pwd|secret|api[_-]?key)(?(1)[= ]|=)\S")

known: set[str] = set()  # the secrets among the arguments that this process has seen


def is_secret(name: str, value: str) -> bool:
    """Return whether an argument looks like a credential, by its name or by its value."""
    last = name.rpartition(".")[2]
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[ -]", "_", last).lower().rstrip("_0123456789")
    if re.fullmatch(r"(?i)|~|null|true|false|-?\d{0,5}(\.\d+)?", value):
        return False
    if _SURELY.search(words) or (_PERHAPS.search(words) and _RANDOM.fullmatch(value)):
        return True
    in_url = "://" in value and _without_credentials(value) != value
    return in_url or bool(_ISSUED.search(value) or _EMBEDDED.search(value))


def redact(text: str) -> str:
    """Blank the credentials in each URL, and the values of secret variables and arguments."""
    variables = (value for name, value in os.environ.items() if _SECRET_NAME.search(name))
    for value in sorted({*variables, *known}, key=len, reverse=True):
        if len(value) >= _SHORTEST:
            text = text.replace(value, "***")
    return _without_credentials(_ISSUED.sub("***", text))


def _without_credentials(text: str) -> str:
    return _SECRET_VALUE.sub(r"\1***", _USER_INFO.sub("***@", text))


def one_line(error: BaseException) -> str:
    text = redact(f"{type(error).__name__}: {' '.join(str(error).split())}")[:400]
    return " ".join([text, *redact(" ".join(getattr(error, "__notes__", ()))).split()])
