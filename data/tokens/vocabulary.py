"""The tokens that every token task has. A task's own symbols follow them."""

SPECIAL = ("<pad>", "<start>", "→", "<end>")
PAD, START, SEPARATOR, END = range(len(SPECIAL))
FIRST_SYMBOL = len(SPECIAL)


def numbers(count: int) -> list[str]:
    return [str(i) for i in range(count)]


def letters(count: int) -> list[str]:
    """Return the names a to z, then aa, ab and so on."""

    def name(i: int) -> str:
        return (name(i // 26 - 1) if i >= 26 else "") + chr(ord("a") + i % 26)

    return [name(i) for i in range(count)]
