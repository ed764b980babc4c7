"""A planted secret, in any of its shapes, is in nothing that is shown to people."""

import json
import os
import pickle
import pty
import subprocess
import sys
import termios
from pathlib import Path

import pytest

import confold
from confold import Source
from support.leaks import CANARY, fails
from support.waiting import eventually

TOKEN = CANARY + "A1" * 12
SHAPES = {
    **dict.fromkeys(["secret_key_base", "db_pwd", "Authorization", "slack_webhook"], "{}"),
    **dict.fromkeys(["password_hash", "api_key_prod", "tokenValue", "AUTH_SALT", "db_pw"], "{}"),
    **dict.fromkeys(["LDAP_BINDPW", "REDISCLI_AUTH", "basic_auth", "GITHUB_PAT", "psk"], "{}"),
    "jwt": {"Key": "{}"},
    "labelled": [{"key": "DB_PASSWORD", "value": "{}"}],
    "oracle": "jdbc:oracle:thin:scott/{}@//h:1521/x",
    "curl": "curl -u admin:{} https://h",
    "sql": "CREATE USER a WITH PASSWORD '{}'",
    "xml": "<password>{}</password>",
    "pem": "-----BEGIN RSA PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----",
    "ado": "Server=h;User Id=sa;Password={};",
    "storage": "AccountName=a;AccountKey={}==",
    "libpq": "host=db user=u password={}",
    "query": "https://h/v1?page=2&api_key={}",
    "signed": "https://h/blob?sv=1&sig={}",
    "inside": "endpoint=https://h/?access_token={}",
    "variables": ["A=b", "DB_PASSWORD={}"],
    "arguments": ["run", "--password", "{}"],
    "line": "run --token {} now",
    "json": '{"host": "h", "password": "{}"}',
    "broken": '{"host": "h", "password": "{}",}',
    "pairs": '[{"name": "DB_PASSWORD", "value": "{}"}]',
    "yaml": "host: h\npassword: {}\n",
    "header": "Bearer {}",
    "go": "app:{}@tcp(db:3306)/shop",
    "hook": "https://hooks.slack.com/services/T0/B0/{}",
    **{
        f"prefix{n}": p + "{}"
        for n, p in enumerate(["ghp_", "xoxb-", "sk_live_", "hvs.", "glpat-"])
    },
}
ORDINARY = {
    "max_tokens": 5,
    "password_min_length": 8,
    "author": "Ada",
    "tokenizer": "bpe",
    "token_ttl": "15m",
    "password_reset_enabled": "true",
    "cache_key_prefix": "shop",
    "passwordless": "email",
    "pass_through": "all",
    "key": "k",
    "auth": "ldap",
    "salt": "fine",
    "docs": "https://tokens.example.com:8200/a?page=2",
    "motto": "the bearer of news",
    "plan": "Basic support",
    "limits": "max_tokens=5",
    "locale": "sk-SK",
    "tag": "sk-learn-models",
    "topologyKey": "zone",
    "eos_token": "</s>",
    "CORS_ALLOW_CREDENTIALS": "true",
    "path": "/a",
    "password_policy": {"mode": "strict"},
}


def planted(secret):
    return json.loads(json.dumps(SHAPES).replace("{}", secret))


@pytest.fixture
def project(write, setenv):
    """Two profiles whose secrets all differ."""
    for name, secret in (("one", TOKEN), ("two", TOKEN + "2")):
        aliases = f"db: {{password: &pw {secret}}}\nreplica: {{login: *pw}}\n"
        aliases += f"first: &x {secret}x\nlater: {{token: *x}}\ncommand: run ${{APP_CONN}}\n"
        write(f"{name}.json", json.dumps(planted(secret)))
        write(f"{name}.yaml", aliases)
    setenv(APP_CONN=TOKEN)
    sources = "'{profile}.json', {url: '{profile}.yaml', expand: true}"
    write(
        "confold.yaml",
        f"profiles: [one, two]\nsources: [{sources}, {{url: 'env://APP_', secret: true}}]",
    )


def test_no_shape_shows_in_a_repr_an_explanation_or_a_plan(project):
    with confold.Store(profile="one") as store:
        config = store.config
        assert [path for path in config if TOKEN not in str(config[path])] == []
        assert [path for path in config if not config.is_secret(path)] == []
        stories = [config.explain(path) for path in config]
        plan = store.plan(planted(TOKEN + "new"), to="one.json")
    assert CANARY not in f"{config!r} {stories} {[*map(str, stories)]} {plan} {plan!r} {plan.steps}"


def test_no_shape_shows_in_show_diff_or_watch(project, cli):
    for arguments in (["show", "-p", "one"], ["show", "-p", "one", "--format", "json"]):
        assert CANARY not in cli(*arguments).stdout
        assert cli(*arguments, "--reveal").stdout.count(CANARY) == len(SHAPES) + 6
    differences = cli("diff", "one", "two").stdout
    assert (differences.count("differs"), CANARY in differences) == (len(SHAPES) + 4, False)
    command = [sys.executable, "-m", "confold", "watch", "-p", "one", "--interval", "0.05"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as watch:
        watch.stderr.readline()
        os.replace("two.json", "one.json")
        lines = [watch.stdout.readline() for _ in SHAPES]
        watch.terminate()
    assert all(line.endswith(b"differs\n") for line in lines)


def test_ordinary_settings_stay_in_sight(setenv):
    setenv(APP_MAX_TOKENS="4096", APP_PASSWORD_MIN_LENGTH="8")
    data = {"limit": "${APP_MAX_TOKENS}"}
    for config in (confold.load(ORDINARY), confold.load("env://APP_", Source(data, expand=True))):
        assert [path for path in config if config.is_secret(path)] == []


def test_public_unmasks_only_what_is_secret_by_name_or_look(write, setenv):
    setenv(DB_PASSWORD=CANARY)
    write("a.yaml", "oauth: {token_url: u, sample: 'Bearer x', built: '${DB_PASSWORD}'}\ntoken: t")
    write("b.yaml", f"oauth: {{stored: {CANARY}}}")
    sources = "[{url: a.yaml, expand: true}, {url: b.yaml, secret: true}]"
    write("confold.yaml", f"sources: {sources}\npublic: [oauth.*]")
    config = confold.load().view(deny="other").child({"more": 1})
    assert [path for path in config if config.is_secret(path)] == [
        "oauth.built",
        "oauth.stored",
        "token",
    ]
    with confold.Store() as store:
        assert str(store.plan({"oauth.token_url": "v"})) == 'set oauth.token_url = "v" in a.yaml'


@pytest.mark.parametrize("text", ['{"a": {"b": 1}, "password": "%s"}', "{'password': '%s',}"])
def test_a_deny_runs_on_into_json_text(setenv, text):
    setenv(APP_DB=text % CANARY, APP_OTHER='{"host": "h"}')
    for deny in ("db.password", "*.password"):
        assert confold.load(Source("env://APP_", deny=deny)).keys() == ["other"]
        assert confold.load("env://APP_").view(deny=deny).keys() == ["other"]


def test_a_deny_does_not_hide_that_json_is_malformed(setenv):
    setenv(APP_DB=f'{{"host": "real", "password": "{CANARY}",}}')
    with fails("type_mismatch"):
        confold.load({"db": {"host": "placeholder"}}, Source("env://APP_", deny="db.password"))


def test_a_views_pickle_holds_nothing_that_a_merge_key_overrode(write):
    write("a.yaml", f"base: &b {{password: {CANARY}}}\npublic: [{{<<: *b, password: none}}]")
    pickled = pickle.dumps(confold.load("a.yaml").view(allow="public"))
    assert CANARY.encode() not in pickled
    assert pickle.loads(pickled)["public"] == [{"password": "none"}]


@pytest.mark.slow
def test_a_value_typed_at_a_terminal_is_not_echoed(write):
    write("a.yaml", "password: old\n")
    ours, theirs = pty.openpty()
    command = [
        sys.executable,
        "-m",
        "confold",
        "set",
        "password",
        "-",
        "-s",
        "a.yaml",
        "--to",
        "a.yaml",
    ]
    with subprocess.Popen(
        command, stdin=theirs, stdout=theirs, stderr=theirs, start_new_session=True
    ):
        # click 8.2 prompts before it turns the echo off, which drops whatever was typed by then.
        eventually(lambda: not termios.tcgetattr(theirs)[3] & termios.ECHO)
        screen = b""
        while b"Value:" not in screen:
            screen += os.read(ours, 1024)
        os.write(ours, f"{CANARY}\n".encode())
        while b"a.yaml" not in screen:
            screen += os.read(ours, 1024)
    os.close(ours)
    os.close(theirs)
    assert CANARY.encode() not in screen
    assert Path("a.yaml").read_text() == f"password: {CANARY}\n"


@pytest.mark.parametrize("deny", ["db.api_key", "DB_API_KEY", "db.API-KEY"])
def test_a_deny_holds_a_key_in_any_style(deny):
    data = {"db": {"apiKey": CANARY, "host": "h"}}
    assert confold.load(data).view(deny=deny).keys() == ["db.host"]
    assert confold.load(Source({"db": {"apiKey": True}}, secret=deny)).is_secret("db.apiKey")


def test_a_deny_runs_on_into_a_list_of_variables():
    data = {"environment": ["A=b", f"DB_PASSWORD={CANARY}"], "other": ["A=b"]}
    assert confold.load(Source(data, deny="*.DB_PASSWORD")).keys() == ["other"]
