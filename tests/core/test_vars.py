"""Vars choose among a manifest's sources, and stand in their text."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import confold
from confold._pipeline.plan import combinations, make_plan
from support.leaks import fails

MANIFEST = """\
profiles: [dev, prod]
vars:
  service: shop
  region: [eu, us]
  shard: [1, 2.50]
x-mounted: &mounted {at: "{service}", name: "{region}-{shard}"}
sources:
  - {<<: *mounted, url: "{region}.yaml", x-note: any}
  - {url: gdpr.yaml, when: {region: eu, shard: [2.50], service: shop}}
  - {url: absent.yaml, when: {service: billing}}
"""


@pytest.fixture(autouse=True)
def _project(write):
    write("confold.yaml", MANIFEST)
    write("eu.yaml", "host: eu")
    write("us.yaml", "host: us")
    write("gdpr.yaml", "gdpr: true")


def test_vars_fill_any_text_and_when_needs_them_all():
    config = confold.load(profile="dev", vars={"region": "eu", "shard": "2.50"})
    assert config.to_dict() == {"shop": {"host": "eu"}, "gdpr": True}
    assert config.origin("shop.host").source == "eu-2.50"
    same = {"region": "eu", "shard": 1, "service": "shop"}
    assert confold.load(profile="dev", vars=same).keys() == ["shop.host"]


def test_an_empty_choice_can_be_given_on_the_command_line(write, cli):
    write("confold.yaml", "vars: {tail: ['', -canary]}\nsources: ['eu{tail}.yaml']")
    assert cli("get", "host", "--var", "tail=").stdout == "eu\n"
    assert "NAME=VALUE" in cli("get", "host", "--var", "tail").stderr


def test_an_argument_wins_over_the_environment(setenv, cli):
    setenv(CONFOLD_PROFILE="dev", CONFOLD_VAR_REGION="us", CONFOLD_VAR_SHARD="1")
    setenv(CONFOLD_VAR_OTHER="for another manifest", CONFOLD_VAR_SERVICE="likewise")
    assert confold.load()["shop.host"] == "us"
    assert confold.load(vars={"region": "eu"})["shop.host"] == "eu"
    assert cli("get", "shop.host", "--var", "region=eu").stdout == "eu\n"
    setenv(CONFOLD_VAR_REGION="asia")
    with fails("invalid_source", "confold.yaml:4", "CONFOLD_VAR_REGION", "eu, us"):
        confold.load()


@pytest.mark.parametrize(
    ("vars", "words"),
    [
        ({}, ["confold.yaml:4: no region", "CONFOLD_VAR_REGION", "eu, us", ":5: no shard"]),
        ({"region": "EU"}, ["confold.yaml:4", "'EU'", "eu, us"]),
        ({"regoin": "eu"}, ["confold.yaml:3", "'regoin'", "region, shard"]),
        ({"service": "billing"}, ["confold.yaml:3", "fixed"]),
        ({"region": None}, ["confold.yaml:4", "text"]),
        (["region=eu"], ["mapping"]),
    ],
)
def test_a_wrong_choice_gets_the_line_and_the_choices(vars, words):
    with fails("invalid_source", *words):
        confold.load(profile="dev", vars=vars)


def test_vars_need_a_manifest():
    with fails("invalid_source", "needs a manifest"):
        confold.load({"a": 1}, vars={"region": "eu"})


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("sources: ['{regoin}.yaml']", ["item 1", "{regoin}", "{profile}, {region}"]),
        ("sources: ['{region']", ["{region is not"]),
        ("sources: [{url: a, when: {regoin: eu}}]", ["'regoin'", "Choose from: region."]),
        ("sources: [{url: a, when: {region: [eu, ue]}}]", ["'ue'", "eu, us"]),
        ("sources: [{url: a, when: {region: []}}]", ["empty"]),
        ("sources: [{url: a, when: {profile: dev}}]", ["`profiles`"]),
        ("sources: [{url: a, when: eu}]", ["mapping"]),
        ("sources: [{url: a, names: '{region}'}]", ["`names`"]),
        ("  a-b: c\nsources: []", ["'a-b'"]),
        ("  REGION: c\nsources: []", ["only in case"]),
        ("  a: {b: c}\nsources: []", ["text"]),
        ("  a:\nsources: []", ["text"]),
        ("views: {a: {secrets: 'no'}}\nsources: []", ["true or false"]),
    ],
)
def test_a_mistake_in_the_manifest_gets_its_line(write, text, words):
    write("confold.yaml", f"vars:\n  region: [eu, us]\n{text}")
    with fails("invalid_source", "confold.yaml: line 3", *words):
        confold.load(vars={"region": "eu"})


def test_a_value_that_does_not_suit_its_setting_gets_the_line(write):
    write("confold.yaml", "vars: {n: [dotted, odd]}\nsources:\n- url: eu.yaml\n  names: '{n}'")
    assert confold.load(vars={"n": "dotted"})["host"] == "eu"
    with fails("invalid_source", "confold.yaml: line 4", "`names`"):
        confold.load(vars={"n": "odd"})


@given(st.lists(st.sampled_from([*"{}%?#&+@=/ a", "{a}", "{profile}", "%41", "\\1"])).map("".join))
def test_a_value_stays_text(write, value):
    item = {"url": "kv://host/x{a}?label={a}", "options": {"o": ["{a}{{a}}"]}}
    write("confold.yaml", json.dumps({"vars": {"a": value}, "sources": [item]}))
    [source] = make_plan().sources
    assert source.path == f"host/x{value}"
    assert source.options == {"label": value, "o": [f"{value}{{a}}"]}


def test_combinations_are_narrowed_by_the_arguments_alone(setenv):
    setenv(CONFOLD_PROFILE="dev", CONFOLD_VAR_REGION="us")
    assert len(combinations(None, None, {})) == 8
    narrowed = combinations("confold.yaml", "prod", {"shard": "1"})
    labels = [make_plan(profile=profile, vars=vars).label for profile, vars in narrowed]
    assert labels == ["prod region=eu shard=1", "prod region=us shard=1"]
    with fails("invalid_source", "dev, prod"):
        combinations(None, "qa", {})


def test_a_load_does_not_go_through_the_other_combinations(write):
    lists = {f"v{number}": ["a", "b"] for number in range(40)}
    write("confold.yaml", json.dumps({"vars": lists, "sources": ["eu.yaml"]}))
    with confold.Store(vars=dict.fromkeys(lists, "a")) as store:
        assert store.config["host"] == "eu"
        with fails("read_only", "--to: eu.yaml"):
            store.plan({"host": "x"})
    with fails("limit", "confold.yaml:1", "--var"):
        combinations(None, None, {})


def test_a_view_may_forbid_secrets(write):
    views = "{a: {secrets: false}, b: {allow: x, secrets: false}, x-ray: {deny: x, x-why: z}}"
    write("confold.yaml", f"sources: []\nviews: {views}")
    rules = {name: rule for name, (rule,) in make_plan().views.items()}
    assert [rule.secrets for rule in rules.values()] == [False, False, True]
    assert (rules["a"].allow, rules["b"].allow[0].text) == (None, "x")


@pytest.mark.parametrize("text", ["{include: a}", "{url: a, when: {region: eu}}"])
def test_a_source_in_braces_is_no_manifest(cli, text):
    assert "only for a manifest" in cli("show", "-s", text).stderr


def test_diff_compares_two_choices(cli):
    changed = '~ shop.host  "eu" -> "us"\n'
    for sides in (["region=eu", "region=us", "-p", "dev"], ["dev,region=eu", "prod region=us"]):
        result = cli("diff", *sides, "--var", "shard=1")
        assert (result.returncode, result.stdout) == (1, changed)
    assert cli("diff", "dev", "prod", "--var=shard=1", "--var=region=eu").returncode == 0
    for sides in ([], ["dev"], ["dev", "prod"], ["dev,region=eu,region=us", "dev"]):
        assert cli("diff", *sides).returncode == 2
