"""The saved state of a trial that is still training.

A file has a line with the SHA-256 of the rest, a line of JSON, and the state's tensors in the
safetensors format. After a restart, the record and the weights of the best earlier attempt follow.
The JSON's `cuts` are the offsets at which those two begin.
"""

import itertools
import json
from dataclasses import dataclass, field

from study.store.files import prepend_checksum, strip_checksum
from study.store.formats import Damaged, Finished, Record


@dataclass(frozen=True)
class Checkpoint:
    training_id: str  # so it serves any trial that trains this learner, whatever its test
    code: str  # the digest of the code that saved it; other code may lay the state out otherwise
    phase: int
    step: int  # of this attempt's training curve
    seconds: float  # of training so far
    state: bytes = field(repr=False)
    attempt: int = 0
    best: Finished | None = field(default=None, repr=False)  # of the earlier attempts; untested

    @property
    def place(self) -> tuple[int, int, int]:
        """Return a position that grows as training goes on."""
        return self.attempt, self.phase, self.step

    def dump(self) -> bytes:
        parts = [self.state, *([self.best.record.dump(), self.best.weights] if self.best else [])]
        header = {name: x for name, x in vars(self).items() if name not in ("state", "best")}
        header["cuts"] = list(itertools.accumulate(map(len, parts[:-1])))
        return prepend_checksum(json.dumps(header).encode() + b"\n" + b"".join(parts))

    @staticmethod
    def parse(content: bytes) -> "Checkpoint":
        """Read a checkpoint, or raise `Damaged` if any byte has changed."""
        if (body := strip_checksum(content)) is None:
            raise Damaged
        line, _, rest = body.partition(b"\n")
        try:
            header = json.loads(line)
            cuts = [0, *header.pop("cuts"), len(rest)]
            state, *more = (rest[start:end] for start, end in itertools.pairwise(cuts))
            best = Finished(Record.parse(more[0], "a checkpoint"), more[1]) if more else None
            return Checkpoint(**header, state=state, best=best)
        except (ValueError, TypeError, KeyError) as error:  # Other code may write another header.
            raise Damaged from error


# What a trial can go on from: its own checkpoint, or the same learner as another trial trained it.
Start = Checkpoint | Finished
