"""Each token task in plain Python, from the words of a prompt to the words that are scored."""

from collections import Counter


def split_hints(words, hinted):
    return (words[::2], words[1::2]) if hinted else ([], words)


def with_hints(hints, words):
    return [x for pair in zip(hints, words, strict=True) for x in pair] if hints else words


def copy(words, s):
    return words


unique_copy = copy


def reverse(words, s):
    return words[::-1]


def sort(words, s):
    return sorted(words, key=int)


def majority(words, s):
    (winner, votes), *rest = Counter(words).most_common()
    assert not rest or rest[0][1] < votes
    return [winner]


binary_majority = majority


def final_parity(words, s):
    hints, bits = split_hints(words, s["index_hints"])
    steps = [["even", "odd"][bits[: i + 1].count("1") % 2] for i in range(len(bits))]
    return with_hints(hints, steps) if s["scratchpad"] else steps[-1:]


def addition(words, s):
    plus, base = words.index("+"), s["base"]
    (hints, a), (again, b) = (
        split_hints(x, s["index_hints"]) for x in (words[:plus], words[plus + 1 :])
    )
    assert hints == again and len(a) == len(b)
    total = int("".join(a), base) + int("".join(b), base)
    digits = [str(total // base**i % base) for i in reversed(range(len(a) + 1))]
    if hints:
        assert [ord(x) for x in hints] == list(range(ord(hints[0]), ord(hints[-1]) + 1))
        hints = [chr(ord(hints[0]) - 1), *hints]
    order = -1 if s["reversed_answer"] else 1
    return with_hints(hints[::order], digits[::order])


def count(words, s):
    first, last = map(int, words)
    return [str(i) for i in range(first, last + 1)]


def selective_copy(words, s):
    return [word for word in words if word != "_"]


def recall(words, s):
    given, rest = words[: 2 * s["pairs"]], words[2 * s["pairs"] :]
    memory = dict(zip(given[::2], given[1::2], strict=True))
    asked = [word for word in rest if word != "_"]
    assert sorted(asked) == sorted(given[::2]) and len(set(given)) == len(given)
    assert set(rest[1::2]) == {"_"}
    return [memory[key] for key in asked]


def flip_flop(words, s):
    assert words[0] == "w" and words[-2] == "r"
    reads = []
    for does, bit in zip(words[::2], words[1::2], strict=True):
        if does == "w":
            memory = bit
        if does == "r":
            assert bit == memory
            reads.append(memory)
    return reads


def swap_lookup(words, s):
    given, rounds = words[: 2 * s["variables"]], words[2 * s["variables"] :]
    values, answers = dict(zip(given[::2], given[1::2], strict=True)), []
    assert len(set(given)) == len(given)
    for swap, asked in zip(rounds[::2], rounds[1::2], strict=True):
        a, b = swap.split("↔")
        values[a], values[b] = values[b], values[a]
        answers.append(values[asked])
    return answers


def group_product(words, s):
    size = int(s["group"][1:])
    if s["group"][0] == "Z":
        return [str(sum(map(int, words[: i + 1])) % size) for i in range(len(words))]
    places, products = range(1, size + 1), []
    for word in words:
        places = [int(word[place - 1]) for place in places]
        products.append("".join(map(str, places)))
    return products
