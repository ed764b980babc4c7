import pytest

import confold
from confold import Document, Source
from support.leaks import CANARY, fails
from support.memory import Memory, plugin

SECRETS = {
    "db": {"user": "u", "password": "${NOT_AGAIN}", "port": 5, "tls": {"key": "k"}, "a.b": "dot"},
    "one": {"only": "single"},
    "text": Document("plain"),
    "typo": Document(f'{{"password": "{CANARY}",}}'),
    "binary": Document(b"\xff\n"),
    "files": {"key": b"\xff\n", "note": "n"},
    "absent": confold.NotFoundError("no"),
    "denied": confold.DeniedError("no"),
    "down": confold.TLSError("no"),
}


@pytest.fixture
def load():
    def make(source):
        load.sources.append(source)
        return Memory(SECRETS[source.path], secret=True, store_options=["address"])

    def load(*sources, **arguments):
        return confold.load(*sources, plugins={"kv": plugin(make)}, **arguments)

    load.sources = []
    return load


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("${SET}/x", "${AGAIN}/x"),
        ("${EMPTY}", ""),
        ("${EMPTY:-d}", "d"),
        ("${UNSET:-}", ""),
        ("${UNSET:-http://h:1/#a}", "http://h:1/#a"),
        ("$$ $${SET} $SET $", "$ ${SET} $SET $"),
        (["${EMPTY:-a}", {"b": "$$"}, 1], ["a", {"b": "$"}, 1]),
        ("pg://${secret:kv:db#user}:${secret:kv:db#password}@h", "pg://u:${NOT_AGAIN}@h"),
        ("${secret:kv:db#port}", "5"),
        ("${secret:kv:db#tls.key}", "k"),
        ("${secret:kv:db#a.b}", "dot"),
        ("${secret:kv:one}", "single"),
        ("${secret:kv:text}", "plain"),
        ("${secret:kv:binary}", b"\xff\n"),
        ("${UNSET:-${secret:kv:files#key}}", b"\xff\n"),
        ("${secret:kv:db#nope:-d}", "d"),
        ("${secret:kv:db#tls.nope:-d}", "d"),
        ("${secret:kv:absent#a:-d}", "d"),
        ("${secret:env:SET}", "${AGAIN}"),
    ],
    ids=str,
)
def test_placeholders_are_expanded_once_and_only_on_request(load, setenv, text, value):
    setenv(SET="${AGAIN}", EMPTY="")
    config = load(Source({"a": text}, expand=True))
    assert config["a"] == value
    assert config.is_secret("a") is ("secret:" in text)
    assert load({"a": text})["a"] == text


@pytest.mark.parametrize(
    ("text", "reason", "word"),
    [
        ("${UNSET}", "missing", "UNSET"),
        ("${secret:kv:absent#a}", "missing", "kv://absent"),
        ("${secret:kv:db#nope}", "missing", "nope"),
        ("${secret:kv:db}", "parse_error", "#FIELD"),
        ("${secret:kv:typo#password:-d}", "parse_error", "no fields"),
        ("${secret:kv:files#note.a:-d}", "parse_error", "no fields"),
        ("key=${secret:kv:binary}", "type_mismatch", "binary"),
        ("${secret:kv:denied#a:-d}", "denied", "kv://denied"),
        ("${secret:kv:down#a:-d}", "unavailable", "kv://down"),
        ("${secret:nosuch:a}", "invalid_source", "unknown scheme"),
        ("${secret:file:a.yaml#a}", "invalid_source", "not a secret store"),
        ("${secret:kv:db?address=elsewhere#user}", "parse_error", "malformed"),
        (f"{CANARY}${{", "parse_error", "character 13"),
        (f"${{ {CANARY}}}", "parse_error", "$$"),
        ("${A:-{b}}", "parse_error", "malformed"),
        ("${}", "parse_error", "malformed"),
    ],
)
def test_a_placeholder_that_cannot_be_filled_fails_with_its_place(load, write, text, reason, word):
    with fails(reason, "a.yaml:2", "key", word) as caught:
        load(Source(write("a.yaml", f"\nkey: '{text}'"), expand=True))
    assert caught.value.path == "key"


def test_each_secret_is_fetched_once_with_the_options_of_its_store(load):
    data = {f"k{n}": "${secret:kv:db#user}${secret:kv:one}" for n in range(50)}
    store = Source("kv://one", options={"address": "here", "version": 3})
    assert load(store, Source(data, expand=True))["k7"] == "usingle"
    assert sorted((s.path, dict(s.options)) for s in load.sources[1:]) == [
        ("db", {"address": "here"}),
        ("one", {"address": "here"}),
    ]


def test_only_winners_that_the_view_keeps_are_expanded(load, write):
    write("a.yaml", "lost: ${UNSET}\nhidden: ${secret:kv:denied}\nkept: $$")
    write("confold.yaml", "sources: [{url: a.yaml, expand: true}]\nviews: {v: {deny: hidden}}")
    config = load({"lost": 1}, manifest="confold.yaml", view="v")
    assert config.to_dict() == {"lost": 1, "kept": "$"}
    assert load.sources == []


def test_the_result_is_text_over_what_it_overrode(load, setenv, write):
    setenv(PORT="81", DEBUG="off", DB='{"host": "x", "password": "y"}')
    low = {"port": 80, "debug": True, "db": {"host": "h", "user": "u"}, "quoted": 1}
    high = {"port": "${PORT}", "debug": "${DEBUG}", "db": "${DB}", "quoted": "2"}
    assert load(low, Source(high, expand=True, deny="db.password")).to_dict() == {
        "port": 81,
        "debug": False,
        "db": {"host": "x", "user": "u"},
        "quoted": "2",
    }
    assert load(low, Source(write(".env", "DEBUG=${DEBUG}"), expand=True))["debug"] is False


def test_a_secret_variable_makes_the_leaf_secret_whatever_its_type(load, setenv):
    setenv(PIN_SECRET="1234")
    config = load({"pin": 0}, Source({"pin": "${PIN_SECRET}", "b": ["${PIN_SECRET}"]}, expand=True))
    assert config["pin"] == 1234
    assert "1234" not in repr(config)


def test_dotenv_prefers_its_own_earlier_lines(load, setenv, write):
    setenv(A="outer", OUTER="o")
    name = write(".env", "A=${OUTER}$\nB=${A}{OUTER}\nC=${A:-d}\nD=${UNSET:-d}")
    assert load(Source(name, expand=True)).to_dict() == {
        "a": "o$",
        "b": "o${OUTER}",
        "c": "o$",
        "d": "d",
    }


@pytest.mark.slow
def test_expansion_cannot_grow_past_the_limit(load, setenv):
    setenv(BIG="x" * 100_000)
    with fails("limit"):
        load(Source({"a": "${BIG}" * 100_000}, expand=True))


def test_a_template_over_a_mapping_is_merged_like_the_text_that_it_gives(load, setenv, write):
    setenv(JSON='{"password": "real"}')
    low, template = {"db": {"host": "h", "password": "placeholder"}}, {"db": "${JSON}"}
    source = Source(template, expand=True, allow="db.**", require="db.password")
    assert load(low, source, {"db": {"port": 1}})["db"] == {
        "host": "h",
        "password": "real",
        "port": 1,
    }
    write("confold.yaml", "sources: []\nviews: {v: {allow: db.password}}")
    assert load(low, source, manifest="confold.yaml", view="v")["db"] == {"password": "real"}
    assert load(low, Source({"db": "${UNSET}"}, expand=True), {"db": 1})["db"] == 1


def test_a_type_passes_up_through_a_template_or_an_empty_variable(load, setenv, write):
    setenv(APP_DEBUG="false")
    for between in (Source({"debug": "${UNSET}"}, expand=True), write(".env", "DEBUG=")):
        assert load({"debug": True}, between, "env://APP_")["debug"] is False


def test_an_overridden_template_with_a_secret_in_it_is_masked(load):
    config = load(Source({"u": f"${{DB_PASSWORD:-{CANARY}}}"}, expand=True), {"u": "x"})
    assert CANARY not in str(config.explain("u"))
    assert CANARY in str(config.explain("u", reveal=True))


def test_single_quotes_in_dotenv_prevent_expansion(load, write):
    name = write(".env", "A='k9${wing}$$'\nB=${A}")
    assert load(Source(name, expand=True)).to_dict() == dict.fromkeys("ab", "k9${wing}$$")


def test_a_field_follows_the_case_setting(load):
    source = Source({"a": "${secret:kv:db#USER:-default}"}, expand=True)
    assert (load(source)["a"], load(source, case="exact")["a"]) == ("u", "default")


def test_failures_past_the_twentieth_are_counted():
    with pytest.raises(confold.MissingError) as caught:
        confold.load(Source({f"k{n}": f"${{UNSET_{n}}}" for n in range(25)}, expand=True))
    assert str(caught.value).splitlines()[20:] == ["and 5 more."]
