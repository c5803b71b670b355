"""The entries of the tasks on integer tokens."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from study.settings.catalog.entries import Bound, Measure, Option, TaskKind, Wording
from study.settings.dotted import Impossible, Settings
from study.settings.kinds import Flag, Group, Integer, Real

WIDTH = 64  # of a learner, by default
TEST_FACTOR = 3  # the default test length, over the longest T of a study
# Beside the settings that are given, the defaults may read the longest T of their study here.
LONGEST_T = "longest T"

_SYMBOLS = Option("symbols", Integer(2, 10_000), "alphabet size", 26)
_PAIRS = Option("pairs", Integer(1, 5000), "pairs", 4)
_COPIED = Option("copied", Integer(1, 10_000), "symbols to copy", 4)
_HINTS = (
    Option("index_hints", Flag(), "index hints", False),
    Option("hint_symbols", Integer(2, 10_000), "hint symbols", 150, needs=("index_hints", True)),
)


def _width(cell: Settings, given: Settings) -> Any:
    return given.get("learner.capacity") or given.get("learner.width", WIDTH)


def _training_length(cell: Settings, given: Settings) -> int:
    """20, or twice the shortest length where that is more."""
    kind = TOKEN_TASKS.get(cell["data.task"], OWN_TOKEN_TASK)
    options = {f"data.{option.name}": option.default for option in kind.options}
    shortest = kind.wording and kind.wording.shortest(options | given)
    return max(20, 2 * shortest.length) if shortest else 20


def _test_length(cell: Settings, given: Settings) -> int:
    """It follows T, and yet all values of T must face the same test."""
    return TEST_FACTOR * int(given.get(LONGEST_T) or cell["data.train_length"])


_DEFAULTS = {
    "data.train_length": _training_length,
    "learner.backbone": "residual",
    "learner.state_dim": _width,
    "learner.width": _width,
    "learner.blocks": 2,
    "learner.heads": 4,
    "eval.length": _test_length,
    "eval.sequences": 512,
}


def _entry(
    name: str,
    wording: Wording,
    *options: Option,
    symbols: int | None = None,
    check: Callable[[Settings], None] | None = None,
) -> tuple[str, TaskKind]:
    """`symbols` is the default of `data.symbols`, for a task that has it."""
    return name, TaskKind(
        f"data.tokens.{name}:{name.title().replace('_', '')}",
        options=(_SYMBOLS, *options) if symbols else options,
        defaults=_DEFAULTS | ({"data.symbols": symbols} if symbols else {}),
        measures=(
            Measure(
                "token_accuracy", "Token accuracy at the end", worst=0.0, score=True, shown=True
            ),
        ),
        least_squares=False,
        wording=wording,
        check=check,
    )


def vocabulary_size(cell: Settings) -> int:
    """Within a few tokens, for estimates."""
    kind, size = (group := cell.get("data.group", "Z0"))[0], int(group[1:])
    elements = size if kind == "Z" else math.factorial(size) // (2 if kind == "A" else 1)
    alphabets = (cell.get(f"data.{name}", 0) for name in ("symbols", "hint_symbols", "base"))
    return int(6 + elements + sum(alphabets) + cell.get("data.file_symbols", 0))


def _alphabet(cell: Settings) -> Bound:
    symbols = cell["data.symbols"]
    return Bound(symbols, f"it repeats none of its {symbols} symbols", ("data.symbols",))


def _hints(spare: int) -> Callable[[Settings], Bound | None]:
    def longest(cell: Settings) -> Bound | None:
        if not (hints := cell.get("data.hint_symbols")):
            return None
        return Bound(
            hints - spare, f"each digit needs one of {hints} hints", ("data.hint_symbols",)
        )

    return longest


def _addition(cell: Settings, n: int) -> int:
    return 3 + (3 * n + 1) * (2 if cell["data.index_hints"] else 1)


def _parity(cell: Settings, n: int) -> int:
    prompt = n * (2 if cell["data.index_hints"] else 1)
    return 2 + prompt + (prompt if cell["data.scratchpad"] else 1)


def _room_for_queries(cell: Settings) -> Bound:
    return Bound(4 * cell["data.pairs"], "each pair and its query take 4 tokens", ("data.pairs",))


def _check_keys(cell: Settings) -> None:
    if (pairs := cell["data.pairs"]) > cell["data.symbols"] // 2:
        cause = f"{pairs} pairs need {2 * pairs} symbols, as no key or value repeats"
        raise Impossible(cause, "data.pairs", "data.symbols")


_ECHO = Wording(lambda cell, n: 2 * n + 2)
_UNIQUE_ECHO = Wording(_ECHO.positions, longest=_alphabet)
_ONE_WORD = Wording(lambda cell, n: n + 3)

# A task of the user's, named as FILE.py:Class. The guess at its size leaves room for a prompt and
# an answer that are twice its length each.
OWN_TOKEN_TASK = _entry("sampled", Wording(lambda cell, n: 4 * n + 8, known=False))[1]
DATA_SET = replace(
    _entry("data_set", Wording(lambda cell, n: cell["data.file_tokens"]))[1],
    data_set=True,
    defaults=_DEFAULTS
    | {
        "data.train_length": lambda cell, given: given.get("usual T"),
        "eval.length": lambda cell, given: given["usual test length"],
    },
)

TOKEN_TASKS: dict[str, TaskKind] = dict(
    [
        _entry("copy", _ECHO, symbols=26),
        _entry("unique_copy", _UNIQUE_ECHO, symbols=150),
        _entry("reverse", _ECHO, symbols=26),
        _entry("sort", _UNIQUE_ECHO, symbols=150),
        _entry("majority", _ONE_WORD, symbols=26),
        _entry("binary_majority", _ONE_WORD),
        _entry(
            "final_parity",
            Wording(_parity, longest=_hints(spare=0)),
            Option("scratchpad", Flag(), "scratchpad", False),
            *_HINTS,
        ),
        _entry(
            "addition",
            Wording(_addition, longest=_hints(spare=1)),
            Option("base", Integer(2, 100), "base", 2),
            Option("reversed_answer", Flag(), "reversed answer", False),
            *_HINTS,
        ),
        _entry("count", Wording(lambda cell, n: n + 4, longest=_alphabet), symbols=150),
        _entry(
            "recall",
            Wording(lambda cell, n: n + 1, _room_for_queries),
            _PAIRS,
            symbols=64,
            check=_check_keys,
        ),
        _entry(
            "selective_copy",
            Wording(
                lambda cell, n: n + 2 + cell["data.copied"],
                lambda cell: Bound(
                    cell["data.copied"], "each symbol needs a place", ("data.copied",)
                ),
            ),
            _COPIED,
            symbols=16,
        ),
        _entry(
            "flip_flop",
            Wording(lambda cell, n: 2 * n + 1, lambda cell: Bound(2, "a read follows a write")),
            Option("ignores", Real(0, 1), "share of ignores", 0.8),
        ),
        _entry(
            "group_product", Wording(lambda cell, n: n + 1), Option("group", Group(), "group", "S3")
        ),
    ]
)
