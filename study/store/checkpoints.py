"""The saved state of a trial that is still training.

A file has three parts: a line with the SHA-256 of the rest, a line of JSON, and the state's tensors
in the safetensors format.
"""

import hashlib
import json
from dataclasses import dataclass, field

from study.store.formats import Damaged, Finished


@dataclass(frozen=True)
class Checkpoint:
    training_id: str  # so it serves any trial that trains this learner, whatever its test
    code: str  # the digest of the code that saved it; other code may lay the state out otherwise
    phase: int
    step: int  # over all phases
    seconds: float  # of training so far
    state: bytes = field(repr=False)

    def dump(self) -> bytes:
        header = {name: value for name, value in vars(self).items() if name != "state"}
        body = json.dumps(header).encode() + b"\n" + self.state
        return _checksum(body) + b"\n" + body

    @staticmethod
    def parse(content: bytes) -> "Checkpoint":
        """Raises `Damaged` if any byte has changed."""
        checksum, _, body = content.partition(b"\n")
        if checksum != _checksum(body):
            raise Damaged
        header, _, state = body.partition(b"\n")
        try:
            return Checkpoint(**json.loads(header), state=state)
        except (ValueError, TypeError) as error:  # A later release may write another header.
            raise Damaged from error


def _checksum(body: bytes) -> bytes:
    return hashlib.sha256(body).hexdigest().encode()


# What a trial can go on from: its own checkpoint, or the same learner as another trial trained it.
Start = Checkpoint | Finished
