"""Settings of the process."""

import gc
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager


def collect_garbage_rarely() -> None:
    """For processes of our own. At Python's default rate, it takes a third of their imports."""
    gc.set_threshold(100_000, 20, 100)


@contextmanager
def environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def replaced(owner: object, **values: object) -> Iterator[None]:
    """Sets a library's attributes for a while, where it offers no option."""
    before = {name: getattr(owner, name) for name in values}
    for name, value in values.items():
        setattr(owner, name, value)
    try:
        yield
    finally:
        for name, value in before.items():
            setattr(owner, name, value)
