"""An edit changes the bytes of what was planned, and no others."""

import json
import re
from functools import partial
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import confold
from support.leaks import fails
from support.strategies import TRICKY, leaves_of, scalars, texts, values

UNSET = object()


def edit(name, text, changes, **options):
    Path(name).write_bytes(text.encode())
    with confold.Store(confold.Source(name, **options)) as store:
        values = {path: value for path, value in changes.items() if value is not UNSET}
        store.apply(store.plan(values, unset=changes.keys() - values.keys(), to=name))
        assert {path: store.config[path] for path in values} == values
    return Path(name).read_bytes().decode()


YAML = [
    ("# c\na:   1   # c\nb: 2\n", {"a": 5}, "# c\na:   5   # c\nb: 2\n"),
    (
        "a: 'x'\nb: \"y\"\nc: z\n",
        dict.fromkeys("abc", "it's"),
        "a: 'it''s'\nb: \"it's\"\nc: it's\n",
    ),
    ("a: x\n", {"a": "no"}, 'a: "no"\n'),
    ("é: '火'\nb: x", {"b": "a: b"}, "é: '火'\nb: \"a: b\""),
    ("a: #c\nb:\n", {"a": 1}, "a: 1 #c\nb:\n"),
    ("a: 1 #c\nb:\n", {"a": None}, "a: #c\nb:\n"),
    ("u: [x:1]\na: #c\nb:\n", {"a": 1, "b": 2}, "u: [x:1]\na: 1 #c\nb: 2\n"),
    ("a: &x !!str 1\nb: 2\n", {"a": 3}, "a: &x 3\nb: 2\n"),
    ("a: &x 1\nb: *x\n", {"b": 2}, "a: &x 1\nb: 2\n"),
    ("a: &x {p: 1}\nb:\n  <<: *x\n", {"b.p": 2}, "a: &x {p: 1}\nb:\n  <<: *x\n  p: 2\n"),
    ("a: | # c\n    x\n\nb: 1\n", {"a": "y\n\nz\n"}, "a: | # c\n    y\n\n    z\n\nb: 1\n"),
    ("a: >\n  x\n  y\n# c\nb: 1\n", {"a": 2}, "a: 2\n# c\nb: 1\n"),
    ("a: |+\n  x\n\n", {"b": 1}, "a: |+\n  x\n\nb: 1\n"),
    ("a:\n  long\n  text\nb: 1\n", {"a": "x"}, "a:\n  x\nb: 1\n"),
    (
        "a:\n    b: 1 # c\n\n# c\nd: 1\n",
        {"a.New.k": [1]},
        "a:\n    b: 1 # c\n    New:\n        k:\n            - 1\n\n# c\nd: 1\n",
    ),
    ("a: 1", {"b": 2}, "a: 1\nb: 2"),
    ("# c", {"b": 2}, "# c\nb: 2\n"),
    ("", {"a.b": 2}, "a:\n  b: 2\n"),
    ("A: {} # c\nz: 1\n", {"a.b": 1}, "A: # c\n  b: 1\nz: 1\n"),
    ("a: # c\n  b: 1\nz: 1\n", {"a": 5}, "a: 5 # c\nz: 1\n"),
    ("a: {b: 1, c: 2}\n", {"a.b": UNSET, "a.d": "x,y"}, 'a: {c: 2, d: "x,y"}\n'),
    ("a: {b, c: }\n", {"a.b": 1, "a.c": 2}, "a: {b: 1, c: 2 }\n"),
    (
        "l:\n- a: 1\n  b: 2\n- x # c\n",
        {"l[0].b": 3, "l[2]": {"c": 1}},
        "l:\n- a: 1\n  b: 3\n- x # c\n- c: 1\n",
    ),
    ("l:\n- a: 1\n  b: 2\n", {"l[0].a": UNSET}, "l:\n- b: 2\n"),
    ("l:\n- a: 1\n  b: 2\n-\n", {"l[0]": 1, "l[1]": 2}, "l:\n- 1\n- 2\n"),
    ("l:\n  - a # 1\n  - b # 2\n  - c # 3\n", {"l": ["a", "c"]}, "l:\n  - a # 1\n  - c # 3\n"),
    ("l:\n  - a\nz: 1\n", {"l": []}, "l: []\nz: 1\n"),
    ("a:\n  # c\n  b:\n    c: 1\nd: 2\n", {"a.b.c": UNSET}, "  # c\nd: 2\n"),
    ("t: |\n  x\na:\n  # c\n  b: 1\n", {"a.b": UNSET}, "t: |\n  x\n"),
    ("a: 1\nb: 2", {"b": UNSET}, "a: 1"),
    ("# c\na: 1\n", {"a": UNSET}, "# c\n"),
    (
        "u:\n  api.example.org: {w: 3}\n",
        {r"u.api\.example\.org.w": 4},
        "u:\n  api.example.org: {w: 4}\n",
    ),
]
YAML += [
    ("d: &d {a: 1}\np:\n  <<: *d\n  a: 2\n", {"p.a": UNSET}, "d: &d {a: 1}\np:\n  <<: *d\n"),
    ("d: &d [a]\ne: *d\n", {"e": ["b"]}, "d: &d [a]\ne:\n  - b\n"),
    ("a: [\n  x, # 1\n  y # 2\n  ]\n", {"a[1]": UNSET}, "a: [\n  x # 1\n  ]\n"),
    ("a: [\n  x # 1\n  ]\n", {"a[1]": "z"}, "a: [\n  x, # 1\n  z\n  ]\n"),
    ("t: |\n  x\nu: 1\na:\n  # c\n  b: 1\n", {"a.b": UNSET}, "t: |\n  x\nu: 1\n  # c\n"),
    ("a: 1\n", {"a": UNSET}, "#\n"),
    ("# c\x85a: 1\n", {"a": UNSET}, "# c\x85\n"),
]
JSON = [
    ('{ "a" : 1.50 ,"b":"\\u00e9" }', {"a": 2}, '{ "a" : 2 ,"b":"\\u00e9" }'),
    (
        '{\n\t"a": 1\n}\n',
        {"b.c": [1]},
        '{\n\t"a": 1,\n\t"b": {\n\t\t"c": [\n\t\t\t1\n\t\t]\n\t}\n}\n',
    ),
    ('{\n  "a": 1,\n  "b": {"c": 2}\n}\n', {"b.c": UNSET}, '{\n  "a": 1\n}\n'),
    ('{"a": 1, "b": [1, 2, 3]}', {"a": UNSET, "b[1]": UNSET}, '{"b": [1, 3]}'),
    ('{"a": 1}', {"a": UNSET}, "{}"),
    ("{}\n", {"a": None}, '{\n  "a": null\n}\n'),
]
TOML = [
    ("# tuned\nWorkers = 4  # per core\n", {"workers": 6}, "# tuned\nWorkers = 6  # per core\n"),
    ("a = 'x'\nb = 2031-04-05\n", {"a": "y", "b": "2032-01-01"}, "a = 'y'\nb = 2032-01-01\n"),
    ("[a]\nb = 1\n\n[c]\nd = 1\n", {"a.e": "x\ny"}, '[a]\nb = 1\ne = "x\\ny"\n\n[c]\nd = 1\n'),
    ("a = 1\n", {"b.c.d": 2}, "a = 1\n\n[b.c]\nd = 2\n"),
    ("a = 1", {"b": 2}, "a = 1\nb = 2"),
    (
        "a.b = 1 # c\na.c = {x = 1,y = 2}\n",
        {"a.b": 2, "a.c.y": 3},
        "a.b = 2 # c\na.c = {x = 1,y = 3}\n",
    ),
    (
        "[[s]]\np = 1\n[[s]]\np = [\n  2, # c\n]\n",
        {"s[1].p[0]": 3},
        "[[s]]\np = 1\n[[s]]\np = [\n  3, # c\n]\n",
    ),
    ("z = 1\n[a]\nb = 1\n", {"a.b": UNSET}, "z = 1\n"),
]
TOML += [
    ("[a]\nb = 1\n\n# about c\n[c]\n", {"a.b": UNSET}, "\n# about c\n[c]\n"),
    ("[a]\n  b = 1\n# about c\n[c]\n", {"a.d": 2}, "[a]\n  b = 1\n  d = 2\n# about c\n[c]\n"),
    ("# top\n\n# about c\n[c]\n", {"a": 1}, "# top\n\na = 1\n\n# about c\n[c]\n"),
    ("a = '1'  # c\n", {"a.v": 1}, "a = { v = 1 }  # c\n"),
    ("a.b = 1\nz = 1\n", {"a.c.d": 2}, "a.b = 1\na.c = { d = 2 }\nz = 1\n"),
    ("[a.b]\nc = 1\n[z]\n", {"a.d": 2}, "[a.b]\nc = 1\n\n[a]\nd = 2\n[z]\n"),
    (
        "[[s]]\n[d]\nx = 1\n[[s]]\n",
        {"d.x": 2, "s[2]": {"p": 1}},
        "[[s]]\n[d]\nx = 2\n[[s]]\n\n[[s]]\np = 1\n",
    ),
    ("[[s]]\n[s.t]\nx = 1\n[[s]]\ny = 1\n", {"s[0]": UNSET}, "[[s]]\ny = 1\n"),
    ("[[s]]\nx = 1\n", {"s[0]": 5}, "s = [5]\n\n"),
    ("a = { x = 1, y = 2 }\n", {"a.x": UNSET}, "a = { y = 2 }\n"),
    ("a = [\n  1, # c\n]\n", {"a[1]": 2}, "a = [\n  1, # c\n  2,\n]\n"),
    (
        '"a.b" = """\nx"\n"""\nc = 1979-05-27 07:32:00\n',
        {r"a\.b": "y", "c": 1},
        '"a.b" = "y"\nc = 1\n',
    ),
]
DOTENV = [
    ("# c\nexport DB__HOST = 'x'  # c\n", {"db.host": "y"}, "# c\nexport DB__HOST = 'y'  # c\n"),
    ("A=1\nA=x y # c\n", {"a": "${X}"}, "A=1\nA='${X}' # c\n"),
    ("A= # c\nB=\n", {"a": "1", "b": "2"}, "A= 1 # c\nB=2\n"),
    ('A="x\ny"\nB=1', {"a": "z", "c.poolSize": "a\nb"}, 'A="z"\nB=1\nC__POOLSIZE="a\\nb"'),
    ("A=1\n\nB=2\nA=3\n", {"a": UNSET}, "\nB=2\n"),
]
JSON += [
    ('// c\n{"a": 1, /* d */ "b": [1,],}', {"a": 2}, '// c\n{"a": 2, /* d */ "b": [1,],}'),
    ('{\n  "a": 1 // c\n}\n', {"b": 2}, '{\n  "a": 1, // c\n  "b": 2\n}\n'),
    ('{\n  "a": 1, /* c\n d */\n}\n', {"b": 2}, '{\n  "a": 1, /* c\n d */\n  "b": 2,\n}\n'),
    ('{\n  "a": 1, // c\n  // d\n  "b": 2 // e\n}', {"b": UNSET}, '{\n  "a": 1 // c\n  // d\n}'),
    ('{\n  // c\n  "a": 1,\n}\n', {"a": UNSET}, "{\n  // c\n}\n"),
    ("{\n  // c\n}\n", {"a": 1}, '{\n  // c\n  "a": 1\n}\n'),
    ('{\n "a": {\n  // c\n  "b": 1\n },\n "d": 1\n}', {"a.b": UNSET}, '{\n  // c\n "d": 1\n}'),
    ('{"a": 1, // c\n "b": 2}', {"b": UNSET}, '{"a": 1 // c\n}'),
    ("// c", {"a": 1}, '// c\n{\n  "a": 1\n}\n'),
]
INI = [
    ("[s]\na=1\n", {"s.a": "a#b", "s.b": "a;b"}, '[s]\na="a#b"\nb="a;b"\n'),
    ('[s]\na="1" #c\nb=2\n', {"s.a": "3", "s.b": "x #y"}, '[s]\na="3" #c\nb="x #y"\n'),
    ("[s]\na=1\nb=2\n", {"s.a": "/x\\"}, '[s]\na="/x\\"\nb=2\n'),
    ("[Mail]\n;k=1\n", {"mail.k": "2"}, "[Mail]\nk = 2\n;k=1\n"),
    ("[s] ; c\na = 1\n", {"s.a": UNSET}, "[s] ; c\n"),
    ("; c\n[s]\nA  =  1  ; c\nb: 2\n", {"s.a": "5", "s.b": "x"}, "; c\n[s]\nA  =  5  ; c\nb: x\n"),
    ("[s]\na = 'x'\nb = \"y\"\n", {"s.a": "1", "s.b": '"'}, '[s]\na = \'1\'\nb = "\\""\n'),
    ("[s]\na = 1\nb=2\n", {"s.a": "x ; y", "s.b": " "}, '[s]\na = "x ; y"\nb=" "\n'),
    ("[s]\na =\nb = ; c\n", {"s.a": "1", "s.b": "2"}, "[s]\na = 1\nb = 2 ; c\n"),
    ("[s]\na = 1 # c\n", {"s.a": ""}, "[s]\na = # c\n"),
    ("[s]\n\ta=1\n\n; t\n[t]\n", {"s.b": "2"}, "[s]\n\ta=1\n\tb=2\n\n; t\n[t]\n"),
    ("[s]\n; a = 1\n[t]\nb = 1", {"s.a": "2"}, "[s]\na = 2\n; a = 1\n[t]\nb = 1"),
    ("[s]\na = 1", {"t.b": "2", "s.c": "3"}, "[s]\na = 1\nc = 3\n\n[t]\nb = 2"),
    ("", {"s.a": "1"}, "[s]\na = 1\n"),
    ("; top\n\n; s\n[s]\n", {"a": "1"}, "; top\n\na = 1\n\n; s\n[s]\n"),
    ("[s]\na = 1\n[t]\n; c\nb = 2\n", {"t.b": UNSET}, "[s]\na = 1\n; c\n"),
    ("[s]\na = 1\n", {"s.a": UNSET}, "#\n"),
    ("[s]\na =\n  x\n  # c\n  y\n", {"s.a": "\nx\ny\nz"}, "[s]\na =\n  x\n  # c\n  y\n  z\n"),
    ("[s]\na = w\n  x\n\n  y\nb = 1\n", {"s.a": "1"}, "[s]\na = 1\nb = 1\n"),
    ("[s]\na = 1\n", {"s.a": "x\n\ny"}, "[s]\na = x\n\n    y\n"),
    ("[s]\na=x ; 1\nb=1\na=y ; 2\n", {"s.a[1]": "z"}, "[s]\na=x ; 1\nb=1\na=z ; 2\n"),
    ("[s]\na=x\na=y\nb=1\n", {"s.a[2]": "z"}, "[s]\na=x\na=y\na=z\nb=1\n"),
    ("[s]\na=x ; 1\na=y ; 2\n", {"s.a[0]": UNSET}, "[s]\na=y ; 2\n"),
    ("[s]\na=x\n", {"s.a": ["x", "y"], "s.b": ["1", "2"]}, "[s]\na=x\na=y\nb=1\nb=2\n"),
    ("[s]\na=x\na=y\n", {"s.a": "z"}, "[s]\na=z\n"),
    ("[s]\nf # c\ng\na=1\n", {"s.f": "0", "s.g": True}, "[s]\nf=0 # c\ng\na=1\n"),
    ("[s]\nf\ng\n", {"s.f": UNSET}, "[s]\ng\n"),
    ("[s]\na=1\n[t]\n[s]\nb=2\n", {"s.a": "3", "s.c": "4"}, "[s]\na=3\n[t]\n[s]\nb=2\nc=4\n"),
]
PROPERTIES = [
    ("a=1\na.b=2\n", {"a": UNSET}, "a.b=2\n"),
    ("a=1\na.b=2\n", {"a": {"c": "3"}}, "a.c=3\n"),
    ("! c\n  a.b : 1\nc 2\n", {"a.b": "x:y", "c": "=é"}, "! c\n  a.b : x:y\nc \\=\\u00e9\n"),
    ("a=1\na=x,\\\n  y\nb\n", {"a": " z", "b": "\n"}, "a=1\na=\\ z\nb=\\n\n"),
    ("a=1\n# c\nb=2\na=3\\\n  4\n", {"a": UNSET}, "# c\nb=2\n"),
    ("a = 1", {"b.c d": "C:\\"}, "a = 1\nb.c\\ d = C:\\\\"),
    ("a=1\na.b=2\n", {'a.""': "3"}, "a=3\na.b=2\n"),
    ("a=1\na.b=2\n", {"a.b": UNSET}, "a=1\n"),
    ("a=1\n", {"a.b": "2"}, "a=1\na.b=2\n"),
    ("a.b=2\n", {'a.""': "1"}, "a.b=2\na=1\n"),
]
TABLES = {"a.yaml": YAML, "a.json": JSON, "a.toml": TOML, ".env": DOTENV}
TABLES |= {"a.ini": INI, "a.properties": PROPERTIES}
CASES = [(name, *case) for name, cases in TABLES.items() for case in cases]


@pytest.mark.parametrize(("name", "before", "changes", "after"), CASES)
def test_only_the_planned_bytes_change(name, before, changes, after):
    assert edit(name, before, changes) == after
    if "\n" in before:
        windows = ["\ufeff" + text.replace("\n", "\r\n") for text in (before, after)]
        assert edit(name, windows[0], changes) == windows[1]


@pytest.mark.parametrize("name", ["a.yaml", "a.json", "a.toml", ".env", "a.properties"])
@pytest.mark.parametrize("expand", [False, True])
def test_any_text_reads_back_as_given(name, expand):
    changes = {f"k{n}": text for n, text in enumerate(TRICKY)}
    first = edit(name, "", changes, expand=expand)
    edit(name, first, dict(zip(changes, reversed(TRICKY), strict=True)), expand=expand)


@pytest.mark.parametrize(
    ("name", "text", "changes", "reason", "word"),
    [
        ("a.yaml", "a: &x 1\nb: *x\n", {"a": 2}, "read_only", "anchor"),
        ("a.yaml", "a: &x {p: 1}\nb: *x\n", {"a.p": 2}, "read_only", "anchor"),
        ("a.yaml", "a: &x {p: 1}\nb: *x\n", {"b.p": 2}, "read_only", "alias at line 2"),
        ("a.yaml", "a: &x {p: 1}\nb: {<<: *x, q: 1}\n", {"b.p": UNSET}, "read_only", "<<"),
        ("a.yaml", "a: &x {p: {q: 1}}\nb: {<<: *x}\n", {"b.p.r": 1}, "read_only", "<<"),
        ("a.yaml", "a: |\n  x", {"b": 1}, "read_only", "final line break"),
        (".env", "A=1\nB=${A}\n", {"a": "2"}, "read_only", "later line"),
        (".env", "A=1\n", {"a": "\0"}, "type_mismatch", "NUL"),
        (".env", "A=1\n", {"a": None}, "type_mismatch", "null"),
        (".env", "A=1\n", {"a": [1]}, "read_only", "give it back"),
        ("a.toml", "a = 1\n", {"a": None}, "type_mismatch", "null"),
        ("a.json", "{}", {"a": b"x"}, "type_mismatch", "bytes"),
        ("a.json", "{}", {"a": float("nan")}, "type_mismatch", "NaN"),
        ("a.yaml", "a: [1]\n", {"a[5]": 1}, "missing", "index 1"),
        ("a.yaml", "a: 1\n", {"a[0]": 1}, "type_mismatch", "list"),
        ("a.ini", "[s]\na = 1\n", {"s.b.c": "2"}, "type_mismatch", "inside a section"),
        ("a.ini", "[s]\na = 1\n", {"s.a": "x\n"}, "type_mismatch", "s.a"),
        ("a.ini", "[s]\na = 1\n", {"s.b=c": "x"}, "type_mismatch", "key of that name"),
        ("a.ini", "[s]\na = 1\n", {"t\nu.b": "x"}, "type_mismatch", "section of that name"),
        ("a.properties", "a=1\n", {r"b\.c": "x"}, "read_only", "give it back"),
    ],
)
def test_an_edit_that_cannot_be_exact_is_refused(name, text, changes, reason, word):
    with fails(reason, word):
        edit(name, text, changes)
    assert Path(name).read_text() == text


def test_a_change_goes_to_the_document_that_supplied_the_key():
    text = "---\na: 1\nb: 1\n---\n---\nb: 2\n"
    assert (
        edit("a.yaml", text, {"a": 3, "b": 4}, document="all")
        == "---\na: 3\nb: 1\n---\n---\nb: 4\n"
    )
    assert edit("a.yaml", text, {"a": UNSET, "b": UNSET}, document=0) == "---\n{}\n---\n---\nb: 2\n"


def test_a_file_keeps_its_encoding(write):
    write("a.yaml", "a: é\nb: 1\n".encode("utf-16"))
    with confold.Store(confold.Source("a.yaml", encoding="utf-16")) as store:
        store.apply(store.plan({"b": "火"}))
    assert Path("a.yaml").read_bytes() == "a: é\nb: 火\n".encode("utf-16")


# Documents are drawn as lines, each with the path of the leaf or the mapping that it belongs to.
keys = st.sampled_from("abcdef")
shapes = st.dictionaries(
    keys,
    st.recursive(
        st.none(), lambda inner: st.dictionaries(keys, inner, min_size=1, max_size=3), max_leaves=5
    ),
    min_size=1,
    max_size=4,
)
YAML_VALUES = [
    *(
        [f" {text}"]
        for text in ("1", "x y", "'q'", '"d"', "3.10", "~", "[1, 'a']", "{}", "!!str 1")
    ),
    *([""], [" |", "one", "two"], [" >-", "folded"], ["", "- 1", "- k: v"], [" [h:1]"], [" [::1]"]),
]
COMMENTS = st.sampled_from(["", "", "  # note"])


def yaml_lines(draw, shape, path=(), margin=""):
    step = " " * draw(st.sampled_from([2, 4]))
    for key, inner in shape.items():
        here = (*path, key)
        yield from draw(st.sampled_from([[], [], [(None, "")], [(None, "# about")]]))
        first, *rest = [""] if inner else draw(st.sampled_from(YAML_VALUES))
        yield here, f"{margin}{key}:{first}{draw(COMMENTS)}"
        yield from ((here, margin + step + line) for line in rest)
        yield from yaml_lines(draw, inner or {}, here, margin + step)


def toml_lines(draw, shape, path=()):
    if path:
        yield path, f"[{'.'.join(path)}]{draw(COMMENTS)}"
    for key in (key for key, inner in shape.items() if not inner):
        value = draw(st.sampled_from(["1", "'q'", '"d"', "3.10", "[1,2]", "2031-04-05", "true"]))
        yield (*path, key), f"{key}{draw(st.sampled_from(['=', '  = ']))}{value}{draw(COMMENTS)}"
    for key in (key for key, inner in shape.items() if inner):
        yield from toml_lines(draw, shape[key], (*path, key))


def json_lines(draw, shape, path=()):
    if not path:
        yield None, "{"
    for count, (key, inner) in enumerate(shape.items(), 1):
        here, margin, comma = (*path, key), "  " * len(path) + "  ", "," * (count < len(shape))
        if inner:
            yield here, f'{margin}"{key}": {{'
            yield from json_lines(draw, inner, here)
            yield here, f"{margin}}}{comma}"
        else:
            value = draw(st.sampled_from(["1.50", '"\\u00e9"', "null", "[ 1,2 ]", "{ }"]))
            yield here, f'{margin}"{key}" : {value}{comma}'
    if not path:
        yield None, "}"


def dotenv_lines(draw, shape):
    for path in leaves_of(shape):
        yield from draw(st.sampled_from([[], [(None, "")], [(None, "# about")]]))
        value = draw(st.sampled_from(["1", "x y", "'q'", '"d"', ""]))
        start = draw(st.sampled_from(["", "export ", "  "]))
        yield path, f"{start}{'__'.join(path).upper()}={value}{draw(COMMENTS)}"


def jsonc_lines(draw, shape):
    for path, line in json_lines(draw, shape):
        yield path, line + draw(st.sampled_from(["", "", ' // "note', " /* }, */"]))
        yield from draw(st.sampled_from([[], [], [(None, "  // about")], [(None, "/* about */")]]))


def ini_lines(draw, shape, pythonic=False):
    margin = draw(st.sampled_from(["", "\t"]))
    forms = [["=1"], [" = x y"], [": 'q'"], [' = "d" ; note'], [" ="], [" =", "one", "two"]]
    for name, keys in shape.items():
        yield (name,), f"[{name}]{draw(COMMENTS)}"
        for key in keys or "a":
            yield from draw(st.sampled_from([[], [(None, "")], [(None, "; about")]]))
            first, *rest = draw(st.sampled_from(forms if pythonic else [*forms, [""]]))
            lines = [f"{margin}{key}{first}", *(f"{margin}  {line}" for line in rest)]
            for line in lines * (1 if pythonic else draw(st.sampled_from([1, 1, 2]))):
                yield (name, key), line


def properties_lines(draw, shape):
    for path in leaves_of(shape):
        yield from draw(st.sampled_from([[], [(None, "")], [(None, "! about \\")]]))
        first, *rest = draw(st.sampled_from([["=1"], [" : x"], [" y"], [""], ["=a,\\", "  b"]]))
        yield from ((path, line) for line in (".".join(path) + first, *rest))


# INI has no escapes, so it cannot hold every text.
ini_words = st.sampled_from([one for one in TRICKY if one.isprintable() and "'" not in one])
ini_texts = ini_words | st.sampled_from(["a ; b", "a # b", "#fff", "it's", "x\ny", "\nx\n\ny"])
small_numbers = st.integers(-9, 9) | st.floats(-9, 9)
FORMATS = {
    "a.yaml": (yaml_lines, values(scalars, keys, 4)),
    "a.json": (json_lines, values(scalars, keys, 4)),
    "a.toml": (toml_lines, values(texts | small_numbers | st.booleans(), keys, 4)),
    ".env": (dotenv_lines, texts.filter(lambda text: "\r" not in text and "\0" not in text)),
    "a.jsonc": (jsonc_lines, values(scalars, keys, 4)),
    "a.ini": (ini_lines, ini_texts | st.lists(ini_texts, min_size=2, max_size=3)),
    "a.configparser": (partial(ini_lines, pythonic=True), ini_texts.map(str.rstrip)),
    "a.properties": (properties_lines, texts),
}


@pytest.mark.parametrize("name", FORMATS)
@settings(max_examples=settings().max_examples * 2)
@given(data=st.data())
@pytest.mark.slow
def test_random_edits_change_the_planned_leaves_and_leave_every_other_line(name, data):
    make_lines, new_values = FORMATS[name]
    lines = list(make_lines(data.draw, data.draw(shapes)))
    newline = data.draw(st.sampled_from(["\n", "\r\n"]))
    text = "".join(line + newline for _, line in lines)
    Path(name).write_bytes(text.encode())
    expected = leaves_of(confold.load(name).to_dict())
    changes = {}
    for path in data.draw(
        st.lists(st.sampled_from(sorted(expected)), min_size=1, max_size=3, unique=True)
    ):
        action = data.draw(st.sampled_from(["set", "unset", "add"]))
        path = (*path[:-1], f"new{path[-1]}") if action == "add" else path
        expected.pop(path, None)
        changes[path] = UNSET if action == "unset" else data.draw(new_values)
        if action != "unset":
            expected |= leaves_of({path[-1]: changes[path]}, path[:-1])

    edited = edit(name, text, changes)

    def as_json(leaves):
        return json.dumps(sorted(leaves.items(), key=lambda item: item[0]), sort_keys=True)

    assert as_json(leaves_of(confold.load(name).to_dict())) == as_json(expected)
    standing = {path[:n] for path in expected for n in range(1, len(path) + 1)} - changes.keys()
    blocks = "|" in text or ">" in text  # After one of these, a removed mapping takes its comments.
    untouched = [line for path, line in lines if path in standing or not (path or blocks)]
    if ".json" in name and not expected:
        untouched = [line for line in untouched if "about" in line]

    def without_comma(line):
        return re.sub(r",(?= /|$)", "", line)

    remaining = map(without_comma, edited.split(newline))
    assert all(without_comma(line) in remaining for line in untouched), edited


def test_a_tagged_value_that_the_filter_hides_survives():
    assert edit("a.yaml", "r: !Ref X\na: 1\n", {"a": 2}, deny="r") == "r: !Ref X\na: 2\n"


def test_a_tagged_list_that_is_overridden_can_be_replaced(write):
    with confold.Store(write("a.yaml", "a: !Join\n  - x\n"), {"a": 1}) as store:
        store.apply(store.plan({"a": ["z"]}))
    assert Path("a.yaml").read_text() == "a:\n  - z\n"
