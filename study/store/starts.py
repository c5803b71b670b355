"""What a trial can go on from: a checkpoint, a trained learner, or a tested one."""

import itertools
import json
from dataclasses import dataclass, field

from study.store.files import prepend_checksum, strip_checksum
from study.store.formats import Damaged, Finished, Record

SavedWeights = tuple[tuple[int, bytes], ...]  # files of weights, each after its step


@dataclass(frozen=True)
class Checkpoint:
    """The saved state of a trial that is still training, or that waits for its test.

    Its file has a line with the SHA-256 of the rest, a line of JSON, and then parts that begin at
    the JSON's `cuts`: the state's tensors in the safetensors format, the weights of each snapshot,
    and the record and the weights of the best earlier attempt, if there is one.
    """

    training_id: str  # so it serves any trial that trains this learner, whatever its test
    code: str  # the digest of the code that saved it; other code may lay the state out otherwise
    phase: int
    step: int  # of the training curve
    seconds: float  # of training so far
    state: bytes = field(repr=False)  # empty where the attempt has yet to begin
    attempt: int = 0
    best: Finished | None = field(default=None, repr=False)  # of the earlier attempts; untested
    snapshots: SavedWeights = field(default=(), repr=False)

    @property
    def place(self) -> tuple[int, int, int]:
        """Return a position that grows as training goes on."""
        return self.attempt, self.phase, self.step

    def dump(self) -> bytes:
        parts = [self.state, *(weights for _, weights in self.snapshots)]
        parts += [self.best.record.dump(), self.best.weights] if self.best else []
        header = {name: x for name, x in vars(self).items() if name not in ("state", "best")}
        header["snapshots"] = [step for step, _ in self.snapshots]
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
            cuts, steps = [0, *header.pop("cuts"), len(rest)], header.pop("snapshots", [])
            state, *more = (rest[start:end] for start, end in itertools.pairwise(cuts))
            snapshots, more = tuple(zip(steps, more, strict=False)), more[len(steps) :]
            best = Finished(Record.parse(more[0], "a checkpoint"), more[1]) if more else None
            return Checkpoint(**header, state=state, best=best, snapshots=snapshots)
        except (ValueError, TypeError, KeyError) as error:  # Other code may write another header.
            raise Damaged from error


@dataclass(frozen=True)
class Unsearched:
    """A tested learner with an exact fit, which lacks only the search for the worst one."""

    learner: Finished = field(repr=False)
    generalizes: bool  # If not, its own fit is a failing one, and only the directions are counted.


Start = Checkpoint | Finished | Unsearched
