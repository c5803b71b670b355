"""A data set as people save it gives the clean file's examples, or a message with the cause."""

import gzip
import io
import json

import pandas as pd
import pytest

from study.settings.datasets import formats
from study.settings.datasets.formats import read_examples
from study.settings.datasets.layout import Layout

EXAMPLES = [("NA 007", "null"), ("a, b", "é ;"), ('say "hi"', "1.50 true")]
FRAME = pd.DataFrame(EXAMPLES, columns=["input", "target"])
CSV, QUOTED_TSV = (FRAME.to_csv(index=False, sep=sep, lineterminator="\n") for sep in ",\t")
TSV = "input\ttarget\n" + "".join(f"{a}\t{b}\n" for a, b in EXAMPLES)
JSONL = "".join(json.dumps({"input": a, "target": b}) + "\n" for a, b in EXAMPLES)


def parquet(frame):
    frame.to_parquet(content := io.BytesIO())
    return content.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(suffix, content, **layout):
        path = tmp_path / f"set.{suffix}"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_examples(path, Layout(**layout))

    return read


FORMS = {
    "as it is": lambda text: text,
    "a byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "no last line end": lambda text: text.rstrip(),
    "empty lines": lambda text: "\n" + text.replace("\n", "\n \n"),
    "other letter case": lambda text: text.replace("input", "Input").replace("target", "TARGET"),
    "more spaces": lambda text: text.replace("NA 007", "NA \N{NO-BREAK SPACE} 007 "),
    "combining accents": lambda text: text.replace("é", "e\u0301").replace("u00e9", "u0065\\u0301"),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("suffix", "text"), [("csv", CSV), ("TSV", TSV), ("jsonl", JSONL)])
def test_each_way_of_saving_text_gives_the_same_examples(read, suffix, text, form):
    assert read(suffix, FORMS[form](text)) == EXAMPLES


@pytest.mark.parametrize(
    ("suffix", "content"),
    [
        ("csv", FRAME.to_csv(index=False, sep=";")),
        ("csv", "sep=;\n" + FRAME.to_csv(index=False, sep=";") + ";\n;\n"),
        ("csv", FRAME.to_csv()),
        ("csv", FRAME.assign(note="x\ny")[["target", "note", "input"]].to_csv(index=False)),
        ("csv", CSV.replace("\n", ",,\n")),
        ("csv", CSV.replace("input,target", "My examples\n\ninput, target")),
        ("csv", CSV.replace("null\n", "null\ninput,target\n")),
        ("csv", CSV.replace("null\n", "null\n\ufeffinput,target\n")),
        ("tsv", FRAME.to_csv(index=False, sep="\t", quoting=1)),
        ("txt", TSV),
        ("tsv", "My examples\n" + TSV.replace("input\ttarget", "Question\tAnswer")),
        ("tsv", TSV.replace("input\ttarget", "src\ttgt").replace("null\n", "null\nsrc\ttgt\n")),
        ("json", FRAME.to_json(orient="records", indent=2)),
        ("json", json.dumps([["input", "target"], *EXAMPLES])),
        ("csv.gz", gzip.compress(CSV.encode())),
        ("jsonl", JSONL.replace('"1.50 true"', "[1.50, true]").replace('"NA 007"', '["NA","007"]')),
        ("parquet", parquet(FRAME)),
        ("parquet", parquet(FRAME.map(str.split).rename(columns=str.title))),
    ],
    ids=lambda x: x if len(x) < 8 else "",
)
def test_each_layout_gives_the_same_examples(read, suffix, content):
    assert read(suffix, content) == EXAMPLES


def test_a_list_keeps_a_token_with_a_space_whole_and_may_be_an_empty_answer(read):
    assert read("jsonl", '{"input": ["a b", 7], "target": []}') == [("a␣b 7", "")]


def test_brackets_as_tokens_are_not_taken_for_a_printed_list(read):
    assert read("csv", "input,target\n[ 1 2 ],[ ]") == [("[ 1 2 ]", "[ ]")]


@pytest.mark.parametrize(
    ("suffix", "content", "cause"),
    [
        ("csv", CSV + "a, b,c\n", ":5: the header has 2 fields, and this row has 3; put quotes"),
        ("tsv", TSV + "\n\na b\n", ":7: the header has 2 fields, and this row has 1"),
        ("csv", CSV + "a,\n", ":5: the target is empty"),
        ("csv", CSV + '" a,b\nc,d\n', ":5: unexpected end of data; a field that starts with a"),
        ("csv", CSV + '" a,b\nc ",d\n', ":5: a field runs over several lines"),
        ("tsv", "a b\tb\nb\ta\ninput\ttarget\na\tb\n", ":1: this row stands above the header"),
        ("csv", "My examples\na b,b\nb a,a\n", ":1: the first row has only one field"),
        ("txt", "IN: a OUT: b\nIN: a b\n", ":2: this line is not one example"),
        ("csv", "1,5;2\n2,5;3\n", "either ',' or ';' may separate its fields"),
        ("tsv.gz", gzip.compress(TSV.encode())[:-9], "not valid gzip"),
        ("jsonl", FRAME.to_json(), ":1: the input is an object.*orient='records'"),
        ("json", json.dumps(FRAME.to_dict("list")), "the whole file is one object.*'records'"),
        ("tsv", "a b\tX\t\nquestion\tanswer\tnote\nc\tZ\t\n", ":1: this row stands above"),
        ("csv", "good day, salut\nquestion,answer\nyes, oui\n", ":1: this row stands above"),
        ("tsv", "\tTRUE\ntext\tlabel\na\t1\n", ":1: this row stands above"),
        ("json", '[\n{"input": "a", "target": "b"},\n]', ":[23]: not valid JSON"),
        ("csv", "input,target,Input\na,b,c\n", ":1: 2 fields are named input"),
        ("csv", CSV + "a\0,b\n", ":5: the input holds the control character"),
        ("csv", "input,target\n", "holds no examples"),
        ("csv", CSV.encode("cp1252"), ":3: this is not UTF-8"),
        ("tsv", TSV.encode("utf-16"), ":1: this is not UTF-8"),
        (
            "csv",
            'input,target\n"[1, 2]",3\n[],4\n',
            ":2: the input looks like a list that was printed",
        ),
        ("csv", "input,target\na,['b' 'c']\n", ":2: the target looks like a list"),
        ("jsonl", JSONL + "{'input': 1}\n", ":4: not valid JSON"),
        ("json", json.dumps([{"input": "a", "target": "b"}, 1]), "item 2: this is no object"),
        ("jsonl", JSONL + '{"input": "a"}\n', ":4: no fields are named target"),
        ("jsonl", '{"input": "a", "target": null}', ":1: the target is missing"),
        ("jsonl", '{"input": "a", "target": NaN}', ":1: the target must be text"),
        ("jsonl", '{"input": [[1]], "target": "a"}', ":1: the input must be text or a list"),
        ("jsonl", '{"input": ["a", ""], "target": "a"}', ":1: the input has an empty token"),
        ("parquet", parquet(FRAME.assign(target=["a", None, "b"])), "row 2: the target is missing"),
        ("parquet", CSV, "not valid Parquet"),
        ("xlsx", CSV, "ends in .xlsx cannot be read"),
    ],
    ids=lambda x: x if len(x) < 8 else "",
)
def test_a_bad_file_is_named_with_its_line_and_the_cause(read, suffix, content, cause):
    with pytest.raises(ValueError, match=rf"set\.{suffix}.*?{cause}"):
        read(suffix, content)


def test_a_small_file_that_holds_too_much_text_is_refused(read, monkeypatch):
    monkeypatch.setattr(formats, "MAX_BYTES", 10**4)
    with pytest.raises(ValueError, match="over the limit"):
        read("parquet", parquet(FRAME.loc[[0] * 2000]))


def test_a_small_gzip_file_that_holds_too_much_text_is_refused(read, monkeypatch):
    monkeypatch.setattr(formats, "MAX_BYTES", 10**4)
    with pytest.raises(ValueError, match=r"over the limit .* once it is unpacked"):
        read("tsv.gz", gzip.compress(b"\n" * 10**5))


@pytest.mark.parametrize(
    "rows",
    [
        [('" run "', "a"), ("b", '" c "')],
        [('" a', "b"), ('c "', "d")],
        [("x", '"'), ("y", '"')],
        [('"a"', "b"), ("c", "d")],
    ],
)
def test_between_tabs_a_quote_is_a_token(read, rows):
    assert read("tsv", "input\ttarget\n" + "".join(f"{a}\t{b}\n" for a, b in rows)) == rows


def test_csv_quoting_settles_what_the_quotes_of_a_tsv_are(read):
    assert read("tsv", QUOTED_TSV, csv_quoting=True) == EXAMPLES
    assert read("tsv", QUOTED_TSV, csv_quoting=False)[2][0] == '"say ""hi"""'


@pytest.mark.parametrize(
    ("suffix", "content", "setting"),
    [
        ("tsv", QUOTED_TSV, "data.csv_quoting"),
        ("tsv", 'input\ttarget\n"a, b"\tc\n', "data.csv_quoting"),
        ("tsv", '"a b"\t1\n"b a"\t0\n', "data.csv_quoting"),
        ("tsv", 'input\ttarget\n"a\tb"\tc\n', "data.csv_quoting"),
        ("tsv", "a b\tb\teasy\nb a\tb\thard\n", r"data.columns: \[1, 2\]"),
        ("csv", "text,source,label\na b,web,c\n", "data.columns"),
        ("csv", "context,question,answer\na b,b,c\n", "data.columns"),
        ("jsonl", '{"before": "a", "after": "b"}', "data.columns"),
        ("tsv", "before\tafter\na b\tb\nb a\ta\n", "data.columns.*data.header: false"),
        ("tsv", "1st word?\twhat's next\na b\tb\nb a\ta\n", "data.header"),
        ("tsv", "0\t1\n0 1\t1\n1 0\t0\n", "data.header"),
        ("tsv", "text\tlabel\ntext a\tlabel a\n", "data.header"),
        ("tsv", "q\ta\na b\tb\nb a\ta\n", "data.columns.*data.header: false"),
        ("src", "a b\nb , a\n", "data.target_file"),
    ],
    ids=lambda x: x if len(x) < 8 else "",
)
def test_an_ambiguous_file_is_refused_with_the_setting_that_settles_it(
    read, suffix, content, setting
):
    with pytest.raises(ValueError, match=setting):
        read(suffix, content)


@pytest.mark.parametrize(
    "rows",
    [
        [("abba", "baab"), ("ab", "ba")],
        [("peach", "fruit"), ("cabbage", "vegetable"), ("quince jelly", "fruit")],
        [("jump", "JUMP"), ("walk quickly and jump", "WALK FAST THEN JUMP")],
        [("is it a cat ?", "est-ce un chat ?"), ("a dog", "voilà le chien")],
        [("17 + 4", "21"), ("2 * 3", "6")],
    ],
    ids=["a small alphabet", "its label", "its words", "one word of a sentence", "no letter"],
)
def test_a_first_row_that_resembles_the_others_is_an_example(read, rows):
    assert read("tsv", "".join(f"{a}\t{b}\n" for a, b in rows)) == rows


def test_numbered_columns_do_not_make_an_example_of_an_unknown_header(read):
    text, rows = "before\tafter\na b\tb\nb a\ta\n", [("a b", "b"), ("b a", "a")]
    with pytest.raises(ValueError, match=r"set data\.header to true or false"):
        read("tsv", text, columns=(1, 2))
    assert read("tsv", text, header=True) == read("tsv", text, columns=("before", "after")) == rows
    assert read("tsv", text, header=False) == [("before", "after"), *rows]


@pytest.mark.parametrize("header", ["target\tsource_text", "gloss\tsentence"])
def test_a_header_whose_names_suggest_the_other_order_needs_its_columns(read, header):
    with pytest.raises(ValueError, match="say which two hold the input and the target"):
        read("tsv", f"{header}\na b\tb\nb a\ta\n", header=True)


@pytest.mark.parametrize("line", ["IN: a b\tOUT: B", "IN: a b OUT: B\t"])
def test_a_tab_in_a_line_of_scan_is_a_space(read, line):
    assert read("txt", line) == [("a b", "B")]


def test_an_example_that_is_spelt_like_the_header_is_kept(read):
    rows = [("x", "y"), ("x y", "y x")]
    assert read("csv", "x,y\nx,y\nx y,y x\n", columns=("x", "y")) == rows


def test_json_may_hold_an_array_of_fields_for_each_example(read):
    rows = [("1 2", "3"), ("2 2", "4")]
    assert read("json", json.dumps(rows)) == read("jsonl", "\n".join(map(json.dumps, rows))) == rows


def test_objects_with_their_fields_in_another_order_keep_their_columns(read):
    text = '{"a": "1", "b": "2"}\n{"b": "4", "a": "3"}'
    assert read("jsonl", text, columns=(1, 2)) == [("1", "2"), ("3", "4")]


def test_among_characters_a_space_is_a_token_and_an_accent_stays_with_its_letter(read):
    text = "input\ttarget\nae\u0301 b\tyes\n"
    assert read("tsv", text, tokens="characters") == [("a é ␣ b", "yes")]
