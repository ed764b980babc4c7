import pytest

import confold
from support.leaks import fails

MANIFEST = """\
profiles: [dev, prod]
sources:
  - base.yaml
  - {url: "{profile}.yaml", optional: true}
  - url: extra.yaml
    name: extra
    profiles: [prod]
    deny: [db.password]
  - env://SHOP_
views:
  frontend: {allow: [api.url, features.**]}
"""


@pytest.fixture
def project(write):
    write("app/base.yaml", "api: {url: u, key: k}\ndb: {host: base, password: base}")
    write("app/dev.yaml", "db: {host: dev}")
    write("app/extra.yaml", "db: {host: extra, password: extra}")
    return write("app/confold.yaml", MANIFEST)


def test_a_profile_chooses_the_sources(project):
    assert confold.load(manifest=project, profile="dev")["db.host"] == "dev"
    config = confold.load(manifest=project, profile="prod")
    assert config["db"] == {"host": "extra", "password": "base"}
    assert config.origin("db.host") == confold.Origin("extra", "app/extra.yaml", 1)


def test_the_manifest_and_the_profile_come_from_the_environment(project, setenv):
    setenv(CONFOLD_MANIFEST=project, CONFOLD_PROFILE="dev")
    assert confold.load()["db.host"] == "dev"
    assert confold.load(profile="prod")["db.host"] == "extra"


def test_the_manifest_is_looked_for_in_this_folder_alone(project, write, monkeypatch):
    write("app/sub/file", "")
    monkeypatch.chdir("app")
    assert confold.load(profile="dev").has("db")
    monkeypatch.chdir("sub")
    with fails("not_found", "confold.yaml"):
        confold.load(profile="dev")


def test_given_sources_replace_the_manifest_unless_it_is_named(project, setenv):
    setenv(CONFOLD_MANIFEST=project, CONFOLD_PROFILE="dev")
    assert confold.load({"a": 1}).keys() == ["a"]
    assert confold.load({"db": {"host": "top"}}, manifest=project)["db"]["host"] == "top"
    with fails("invalid_source", "needs a manifest"):
        confold.load({"a": 1}, profile="prod")


def test_a_view_filters_the_result(project):
    config = confold.load(manifest=project, profile="dev")
    assert config.view("frontend").keys() == ["api.url"]
    assert confold.load(manifest=project, profile="dev", view="frontend").keys() == ["api.url"]
    with fails("invalid_source", "frontend"):
        config.view("backend")


def test_a_source_can_be_skipped_on_purpose(project):
    config = confold.load(manifest=project, profile="prod", skip=["extra"])
    assert config["db.host"] == "base"
    assert "skipped    extra: on request" in str(config.explain("db.host"))
    assert confold.load(manifest=project, profile="dev", skip="extra")["db.host"] == "dev"
    assert confold.load(manifest=project, profile="dev", skip="prod.yaml")["db.host"] == "dev"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({}, ["no default", "dev, prod"]),
        ({"profile": "production"}, ["production", "dev, prod"]),
        ({"profile": "dev", "view": "x"}, ["frontend"]),
        ({"profile": "dev", "skip": ["x"]}, ["base.yaml"]),
        ({"profile": "dev", "case": "upper"}, ["exact"]),
    ],
)
def test_an_unknown_name_is_refused_with_the_choices(project, arguments, words):
    with fails("invalid_source", *words):
        confold.load(manifest=project, **arguments)


def test_a_manifest_without_profiles_takes_none(write, setenv):
    write("confold.yaml", f"case: exact\nsources: [{write('a.yaml', 'A: 1')}]")
    setenv(CONFOLD_PROFILE="meant for another program")
    assert confold.load().keys() == ["A"]
    with fails("invalid_source", "unknown profile"):
        confold.load(profile="prod")


@pytest.mark.parametrize(
    ("text", "reason", "words"),
    [
        ("sources:\n- url: a\n  deny: [*.password]", "parse_error", ["line 3", "needs quotes"]),
        ("sources:\n- url: a\n  allow:\n  - **", "parse_error", ["line 4", "needs quotes"]),
        ("sources:\n- url: a\n  allow: *", "parse_error", ["line 3", "needs quotes"]),
        ("sources:\n- url: a\n  allow:", "invalid_source", ["line 3", "allow: []"]),
        ("sources:\n- url: a\n  alow: [a]", "invalid_source", ["line 3", "alow", "allow"]),
        ("sources:\n- url: a\n  deny: [a*]", "invalid_source", ["line 3", "whole key"]),
        ("sources:\n- url: a\n  deny: !a", "invalid_source", ["line 3", "needs quotes"]),
        ("sources:\n- url: a\n  at: b..c", "parse_error", ["line 3", "malformed"]),
        ("sources:\n- url: a\n  at: b\n  deny: c", "invalid_source", ["line 3", "b.c"]),
        ("sources:\n- name: a", "invalid_source", ["line 2", "`url`"]),
        ("sources:\n- {url: c/{profile}.yaml}", "parse_error", ["line 2", "quote"]),
        ("profiles: [a]\nsources:\n- {url: a, profiles: [b]}", "invalid_source", ["line 3", "'b'"]),
        ("sources: a.yaml", "invalid_source", ["line 1", "list"]),
        ("source: []", "invalid_source", ["line 1", "sources"]),
        ("sources: []\ncase: upper", "invalid_source", ["line 2", "exact"]),
        ("sources: []\nviews:\n  a: [b]", "invalid_source", ["line 2", "`allow`"]),
        ("sources: []\nviews:\n  a: {alow: b}", "invalid_source", ["line 3", "alow"]),
        ("sources: []\nviews:\n  a: {allow: }", "invalid_source", ["line 3", "allow: []"]),
        ("", "invalid_source", ["`sources`"]),
    ],
)
def test_a_malformed_manifest_gets_its_line_and_the_fix(write, text, reason, words):
    write("confold.yaml", text)
    with fails(reason, "confold.yaml", *words):
        confold.load()
