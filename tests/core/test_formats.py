import json
import math
import time

import pytest

import confold
from confold import Source
from support.leaks import CANARY, fails

CLEAN = {
    "a.yaml": '# note\ndb:\n  host: "h é"\n  text: |\n    one\n    two\n  port: x\n',
    "a.json": '{\n  "db": {"host": "h é", "text": "one\\ntwo\\n", "port": "x"}\n}\n',
    "a.toml": '# note\n[db]\nhost = "h é"\ntext = """\none\ntwo\n"""\nport = "x"\n',
    "a.env": '# note\n\nDB__HOST="h é"\nDB__TEXT="one\ntwo\n"\nexport DB__PORT=x\n',
}
EXPECTED = {"db": {"host": "h é", "text": "one\ntwo\n", "port": "x"}}
SAVED = {
    "as it is": lambda text: text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "BOM": lambda text: "\ufeff" + text,
    "no final newline": lambda text: text.rstrip("\n"),
    "tabs": lambda text: text.replace("port: ", "port:\t").replace(" = ", "\t=\t"),
    "blank lines": lambda text: f"\n\n{text}\n\n",
}


@pytest.fixture
def read(write):
    return lambda name, text, **settings: confold.load(Source(write(name, text), **settings))


@pytest.mark.parametrize("how", SAVED)
@pytest.mark.parametrize("name", CLEAN)
@pytest.mark.parametrize("place", ["file", "s3"])
def test_a_file_reads_the_same_however_it_was_saved(write, request, place, name, how):
    text, name = SAVED[how](CLEAN[name]), f"my [conf] 設定/{name.upper()}"
    url = write(name, text)
    if place == "s3":
        client, bucket = request.getfixturevalue("minio").client(), f"saved-{time.time_ns()}"
        client.create_bucket(Bucket=bucket)
        client.put_object(Bucket=bucket, Key=name, Body=text.encode())
        url = f"s3://{bucket}/{name}"
    assert confold.load(url).to_dict() == EXPECTED


@pytest.mark.parametrize("how", SAVED)
def test_an_ini_file_reads_the_same_however_it_was_saved(read, how):
    text = "top = 1\n[DEFAULT]\nA = 100%\n; note\n[Db]\nHost: h é\nurl = ${x} %(y)s\n"
    config = read("a.ini", SAVED[how](text))
    assert config.to_dict() == {
        "top": "1",
        "DEFAULT": {"A": "100%"},
        "Db": {"Host": "h é", "url": "${x} %(y)s"},
    }
    assert config.origin("db.url").line == (9 if how == "blank lines" else 7)


@pytest.mark.parametrize("name", CLEAN)
def test_an_ascii_locale_changes_nothing(write, cli, setenv, name):
    setenv(LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0")
    assert cli("get", "db.host", "-s", write(name, CLEAN[name])).stdout == "h é\n"
    assert r'"h \xe9"' in cli("show", "-s", name).stdout


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *((word, word) for word in ("yes", "no", "on", "off", "12:30", "2031-04-05", "2024-13-45")),
        *(
            (word, word)
            for word in ("0042", "0755", "001122334455", "12e4567", "1_000", "=", "00.5")
        ),
        ("2031-04-05T06:07:08Z", "2031-04-05T06:07:08Z"),
        ("9" * 5000, "9" * 5000),
        ("3.10", 3.1),
        ("1e5", 100000.0),
        ('"1e5"', "1e5"),
        ("-7", -7),
        ("0x1F", 31),
        ("0o17", 15),
        ("-.inf", -math.inf),
        ("True", True),
        ("~", None),
        ("!!str 5", "5"),
        ("! 5", "5"),
        ("!!int '07'", 7),
        ("!!float 5", 5.0),
        ("!!binary aGk=", b"hi"),
        ("[localhost:8080, http://x/y]", ["localhost:8080", "http://x/y"]),
        ("[a:1, !!str 2]", ["a:1", "2"]),
        ("[&a.b !!str 2, *a.b, '3', {c: 4}]", ["2", "2", "3", {"c": 4}]),  # Not for libyaml.
        ("{404: a, true: b, 1.10: c, ~: d}", {"404": "a", "true": "b", "1.10": "c", "~": "d"}),
        (r'"\ud83c\udf89"', "🎉"),
        ("{'a:b', c:d: 1, e}", {"a:b": None, "c:d": 1, "e": None}),
        ("[a ?b, '?c', ? d]", ["a ?b", "?c", {"d": None}]),
        ("10\xa0km", "10\xa0km"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_yaml_follows_version_1_2(read, text, value):
    found = read("a.yaml", f"%YAML 1.1\n---\nkey: {text}")["key"]
    assert (found, type(found)) == (value, type(value))


def test_anchors_and_merges_work(read):
    text = "a: &a {x: 1, y: 1}\nb: &b {x: 2, z: 2}\nc:\n  y: 3\n  <<: [*a, *b]\nd: *a\n'<<': 4"
    config = read("a.yaml", text)
    assert config["c"] == {"x": 1, "y": 3, "z": 2}
    assert (config["d"], config["<<"]) == ({"x": 1, "y": 1}, 4)
    assert [config.origin(f"c.{key}").line for key in "xyz"] == [1, 4, 2]


def test_a_layer_changes_one_use_of_an_anchor_alone(write):
    config = confold.load(write("a.yaml", "a: &a {x: 1}\nb: *a"), {"b": {"x": 2}})
    assert config.to_dict() == {"a": {"x": 1}, "b": {"x": 2}}


def test_several_yaml_documents_need_a_choice(read):
    text = "---\n---\na: 1\nb: 1\n---\n# nothing\n---\na: 2\n"
    with fails("parse_error", "0 at line 3", "1 at line 8", "`document`"):
        read("a.yaml", text)
    assert read("a.yaml", text, document=1).to_dict() == {"a": 2}
    assert read("a.yaml", text, document="all").to_dict() == {"a": 2, "b": 1}
    with fails("parse_error", "2 documents"):
        read("a.yaml", text, document=2)


@pytest.mark.parametrize(
    "value",
    [f"!{CANARY}", "!Ref x", "!!python/object/apply:os.getcwd []", "[1, !A b]", "!A {b: 1}"],
)
def test_an_unknown_tag_fails_only_if_its_value_survives(write, value):
    name = write("a.yaml", f"ok: 1\nodd: {value}")
    with fails("parse_error", "line 2", "odd"):
        confold.load(name)
    assert confold.load(Source(name, deny="odd")).keys() == ["ok"]
    assert "overrides" in str(confold.load(name, {"odd": 2}).explain("odd"))


def test_toml_dates_are_text(read):
    config = read("a.toml", "a = 2031-04-05\nb = [06:07:08]\nc = 1_0.50\nd = inf")
    assert config.to_dict() == {"a": "2031-04-05", "b": ["06:07:08"], "c": 10.5, "d": math.inf}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ('A="k9$wing"', "k9$wing"),
        ("A='k9${wing}'", "k9${wing}"),
        ("A=$$x", "$$x"),
        ("PW=x\nA=pg://u:${PW}@h", "pg://u:x@h"),
        ("B='${C}'\nA=\"${B}\"", "${C}"),
        ("A=1\nA=${A}2", "12"),
        ("A=x#y # note", "x#y"),
        ("A= #note", ""),
        ("A=0042", "0042"),
    ],
)
def test_dotenv_text_arrives_intact(read, setenv, text, value):
    setenv(wing="from the environment")
    assert read(".env.local", text)["a"] == value


@pytest.mark.parametrize("name", ["a.yaml", "a.json", "a.toml", ".env", "a.ini"])
@pytest.mark.parametrize("text", ["", " \n", "\ufeff"])
def test_an_empty_file_has_no_leaves(read, name, text):
    assert read(name, text).keys() == []


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("a.yaml", "a: X\nb: 1\na: X", ["duplicate key", "line 3"]),
        ("a.yaml", "b: &b {c: 1}\nd:\n  <<: *b\n  a: X\n  a: X", ["duplicate key", "line 5"]),
        ("a.json", '{"a": "X", "b": {"a": 1},\n"\\u0061": "X"}', ["duplicate key", "line 2"]),
        ("a.toml", 'a = "X"\na = "X"\n', ["duplicate key", "line 2"]),
        ("a.ini", "[s]\na = X\n[s]\na = X", ["duplicate key", "line 4"]),
        ("a.yaml", "a:\n\tb: X", ["line 2", "tab"]),
        ("a.yaml", "a:\n  b: X\n\tc: X", ["line 3", "tab"]),
        ("a.yaml", "a:\n\xa0\xa0b: X", ["line 2", "non-breaking"]),
        ("a.yaml", "a:\n  b:\xa0X", ["line 2", "non-breaking"]),
        ("a.yaml", "a: 1\nb: \xa0X", ["line 2", "non-breaking"]),
        ("a.yaml", "a: 1\n\ufeffb: X", ["line 2", "byte-order mark"]),
        ("a.yaml", "a: 1\nb: {c: 1, password:X}", ["line 2", "no space"]),
        ("a.yaml", "a: {b:, c: X}", ["line 1", "no space"]),
        ("a.yaml", "a: [/p, ?page=X]", ["line 1", "? needs quotes"]),
        ("a.yaml", "a: {b: ::X}", ["line 1", ": or ? needs quotes"]),
        ("a.yaml", 'a: "X\nb: 1\nc: "X"', ["line 3", "opens at line 1"]),
        ("a.yaml", "a: [X, y\n\nb: 1", ["line 3", "opens at line 1"]),
        ("a.yaml", 'a: "X\\U00110000"', ["line 1", "backslash"]),
        ("a.yaml", "%YAML 2.0\n---\na: X", ["line 1", "1.2"]),
        ("a.json", '{\n\xa0"a": "X"}', ["line 2", "non-breaking"]),
        ("a.toml", 'a\xa0= "X"', ["line 1", "non-breaking"]),
        ("a.yaml", "```yaml\na: X\n```", ["line 1", "code fence"]),
        ("a.yaml", "a: X\n```", ["line 2", "code fence"]),
        ("a.json", '```json\n{"a": "X"}\n```', ["line 1", "code fence"]),
        ("a.toml", '```\na = "X"\n```', ["line 1", "code fence"]),
        (".env", "```\nA=X\n```", ["line 1", "code fence"]),
        ("a.ini", "```\n[s]\na = X\n```", ["line 1", "code fence"]),
        ("a.json", '{\n# X\n"a": 1}', ["line 2", "//"]),
        ("a.json", "{\u201ca\u201d: \u201cX\u201d}", ["line 1", "curly"]),
        ("a.json", '{"b": "X",\n"a": NaN}', ["line 2", "no such number"]),
        ("a.json", "pw=X", ["line 1, column 1"]),
        ("a.yaml", 'a: 1\nb: "X\nc: 2', ["line 2", "quote is not closed"]),
        ("a.yaml", 'a: "C:\\X"', ["line 1", "backslash"]),
        ("a.yaml", "a: X: b", ["line 1", "colon"]),
        ("a.yaml", "a: 1\nb: *X", ["line 2", "needs quotes"]),
        ("a.yaml", "a: @X", ["line 1", "needs quotes"]),
        ("a.yaml", "a: {{ X }}", ["line 1", "needs quotes"]),
        ("a.yaml", "a: &a [*a, X]", ["line 1", "anchor"]),
        ("a.yaml", "a: !!int X", ["line 1", "!!int"]),
        ("a.yaml", "<<: X", ["line 1", "mapping"]),
        ("a.yaml", "é: 1\na: X\x00", ["line 2", "NUL"]),
        ("a.yaml", "a: 1\n<<<<<<< HEAD\nb: X\n=======", ["line 2", "merge conflict"]),
        ("a.yaml", "<<<<<<< HEAD\na: X\n=======\na: 2\n>>>>>>> b", ["line 1.", "merge conflict"]),
        ("a.properties", "<<<<<<< HEAD\na=X\n=======\n>>>>>>> b", ["line 1", "merge conflict"]),
        ("a.yaml", "a:\n<<<<<<< HEAD\n  b: X\n=======\n>>>>>>> b", ["line 2.", "merge conflict"]),
        ("a.yaml", "- X", ["top level", "list"]),
        ("a.yaml", "a:X", ["top level", "colon and a space"]),
        ("a.json", '"X"', ["top level"]),
        ("a.toml", "a = X", ["line 1, column 5", "quot"]),
        (".env", "A=1\r\n\r\n\r\nX\r\n", ["line 4", "NAME=value"]),
        (".env", 'A=1\nB="X\nC=2', ["line 2", "quote"]),
        (".env", "A=1\nB=X${HOME}", ["line 2", "single quotes", "expand: true"]),
        (".env", "A=1\nB=${C:-X}", ["line 2", "does not name an earlier line"]),
        ("a.ini", "[s]\nX y", ["line 2"]),
        ("a.toml", 'a = 1\rb = "X"', ["line 1", "carriage return"]),
        ("a.ini", "[s] a=X", ["line 1"]),
    ],
)
def test_a_malformed_file_gets_its_place_and_cause_and_no_value(read, name, text, words):
    with fails("parse_error", name, *words) as caught:
        read(name, text.replace("X", CANARY))
    assert caught.value.source == name


@pytest.mark.parametrize("name", CLEAN)
@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_another_encoding_must_be_named(read, name, encoding):
    data = CLEAN[name].encode(encoding)
    with fails("parse_error", "line", "UTF-16", "`encoding`"):
        read(name, data)
    assert read(name, data, encoding=encoding).to_dict() == EXPECTED


def test_the_format_can_be_named(read):
    with fails("invalid_source", "`format`", "yaml"):
        read("settings.conf", "a: 1")
    assert read("settings.conf", "a: 1", format="YAML")["a"] == 1
    with fails("invalid_source", "unknown format", "toml"):
        read("settings.conf", "a: 1", format="xml")


def alias_bomb():
    rows = (f"l{n + 1}: &l{n + 1} [{', '.join([f'*l{n}'] * 9)}]" for n in range(12))
    return "l0: &l0 [x]\n" + "\n".join(rows)


def deep_through_aliases():
    return "l0: &l0 [x]\n" + "\n".join(f"l{n + 1}: &l{n + 1} [*l{n}]" for n in range(200))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "make", "word"),
    [
        ("a.yaml", lambda: "#" * (32 * 2**20 + 1), "32 MiB"),
        ("a.yaml", lambda: "a: " + "[" * 100_000, "128"),
        ("a.yaml", lambda: "a: '\xa0'\nb: " + "[" * 100_000, "128"),
        ("a.yaml", alias_bomb, "2,000,000"),
        ("a.yaml", deep_through_aliases, "128"),
        ("a.json", lambda: '{"a":' * 100_000, "128"),
        ("a.json", lambda: '{"a":' * 129 + "1" + "}" * 129, "128"),
        ("a.json", lambda: '{"a": [' + "0," * 2_000_000 + "0]}", "2,000,000"),
        ("a.toml", lambda: "a = " + "[" * 100_000, "128"),
        ("a.toml", lambda: "a = [" + "0," * 15_000_000 + "]", "2,000,000"),
        ("a.toml", lambda: "a." * 100_000 + "a = 1", "128"),
        (".env", lambda: "A__" * 200 + "A=1", "128"),
        (".env", lambda: "A=xxxxxxxx\n" + "A=${A}${A}\n" * 60, "32 MiB"),
    ],
)
def test_input_past_a_limit_is_refused(read, name, make, word):
    with fails("limit", word):
        read(name, make())


@pytest.mark.parametrize("name", ["a.yaml", "a.json"])
def test_nesting_at_the_limit_works_throughout(read, cli, name):
    config = read(name, '{"a": ' * 128 + "1" + "}" * 128)
    assert config[config.keys()[0]] == 1
    assert config.view(deny="b").child({"b": 1}).keys()[0] == ".".join("a" * 128)
    for style in ("json", "yaml", "toml", "shell"):
        assert cli("export", "-s", name, "--format", style).returncode == 0
    assert cli("set", "-s", name, config.keys()[0], "2").returncode == 0


@pytest.mark.parametrize(("name", "text"), [("a.json", '{"a": "%s"}'), ("a.toml", "a = '%s'")])
def test_commas_inside_text_are_not_values(read, name, text):
    assert len(read(name, text % ("," * 2_000_001))["a"]) == 2_000_001


def test_a_mapping_that_holds_itself_is_past_the_limit():
    data = {}
    data["a"] = data
    with fails("limit"):
        confold.load(data)


@pytest.mark.parametrize("gap", ["", " ", "\t", "\r\n"])
@pytest.mark.parametrize("value", ['"h:1"', '":"', '"a :b"', '"{\\"a\\": 1}"', '[{"a": 1}, 2]'])
def test_colons_in_json_neither_hide_nor_feign_a_duplicate_key(read, gap, value):
    text = f'{{"a"{gap}: {value}, "b"{gap}: {value}}}'
    assert read("a.json", text).to_dict() == json.loads(text)
    with fails("parse_error", "duplicate key"):
        read("a.json", text.replace('"b"', '"a"'))


def test_a_dotenv_file_with_two_byte_order_marks_can_be_set(write, cli):
    name = write(".env", "\ufeff\ufeffA='$'\nB=")
    assert cli("set", "-s", name, "b", "x").returncode == 0
    assert confold.load(name).to_dict() == {"a": "$", "b": "x"}
