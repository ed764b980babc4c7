"""What `confold policy` finds with no store at hand, and what it says of the rest."""

import os
import re
import subprocess
import sys

import pytest

from support.leaks import CANARY
from support.policies import manifest, policy, refusal, rules

TREE = "vault://secret/app/"
WEB = {"allow": ["web.**"]}


def paths(*arguments, **expected):
    return list(rules(policy("vault", *arguments, **expected).stdout))


def expanding(write, text):
    return {"url": write("base.yaml", text), "expand": True}


def test_it_needs_no_address_region_or_credentials_and_always_prints_the_same(cli, write):
    base = expanding(write, f"web: {{pw: '${{secret:ssm:/pw}}', key: {CANARY}}}")
    view = {"allow": ["web.**", "*.host", "db.*"], "deny": ["*.admin"]}
    manifest(base, TREE, "secretsmanager://app/", "k8s://app/secret/db", web=view)
    bare = {"HOME": os.environ["HOME"], "AWS_EC2_METADATA_DISABLED": "true"}
    for format in ("vault", "iam"):
        first, second = (
            cli("policy", "--view", "web", "-f", format, env=bare | {"PYTHONHASHSEED": seed})
            for seed in "12"
        )
        assert (first.returncode, first.stdout) == (0, second.stdout), first.stderr
        assert "app/" in first.stdout
        assert CANARY not in first.stdout + first.stderr


def test_a_tree_with_no_view_is_two_rules():
    assert rules(policy("vault", "-s", TREE, "-s", f"{TREE}db").stdout) == {
        "secret/data/app/*": "read",
        "secret/metadata/app/*": "list",
    }


def test_each_rule_says_what_it_is_for(write):
    base = expanding(write, "web:\n  a: ${secret:vault:kv/mail#pw}\n  b: ${key:db.pw}")
    manifest(base, {"url": "vault://secret/db", "at": "db", "name": "database"}, web=WEB)
    text = policy("vault", "--view", "web").stdout
    assert 'database: hidden, but needed for ${key:db.pw}\npath "secret/data/db"' in text
    assert '# the reference to vault://kv/mail in web.a (base.yaml:2)\npath "kv/data/mail"' in text


def test_only_references_that_the_view_can_come_to_are_granted(write, setenv):
    text = """
web:
  lost: ${secret:vault:kv/lost}
  default: ${SET:-${secret:vault:kv/first:-${secret:vault:kv/second}}}
  built: ${key:db.url} ${UNSET} ${key:db.null} ${key:nowhere}
  escaped: $${secret:vault:kv/text}
db: {url: "${secret:vault:kv/db}", root: "${secret:vault:kv/root}", "null": null}
"""
    setenv(SET="1")
    manifest(expanding(write, text), write("top.yaml", "web: {lost: x}"), web=WEB)
    assert paths("--view", "web") == ["kv/data/db", "kv/data/first", "kv/data/second"]


@pytest.mark.parametrize(
    "variables",
    [
        {"APP_PW": "x"},
        {"APP_ADMIN": "1"},
        {"APP_MORE": "${secret:vault:kv/more}"},
        {"APP_A": "1", "APP_A__B": "2"},
        {"EXTRA": "set"},
        {"VAULT_NAMESPACE": "mine"},
    ],
)
def test_the_shell_changes_nothing(write, setenv, variables):
    lower = write("lower.yaml", "extra: ${secret:vault:kv/extra}")
    base = expanding(write, "pw: ${secret:vault:kv/pw}\nextra: ${EXTRA:-}") | {"ignore_empty": True}
    shell = {"url": "env://APP_", "expand": True}
    manifest({"url": lower, "expand": True}, base, TREE, shell, view={"deny": ["admin.**"]})
    before = policy("vault", "--view", "view")
    assert {"kv/data/pw", "kv/data/extra", "secret/data/app/admin"} <= {*rules(before.stdout)}
    setenv(**variables)
    after = policy("vault", "--view", "view")
    assert (after.stdout, after.stderr) == (before.stdout, before.stderr)


def test_what_is_absent_here_does_not_stop_it():
    required = {"url": "env://APP_", "require": ["web.key"]}
    manifest("absent.yaml", "dir:///absent/secrets", required, TREE, web=WEB)
    assert "secret/data/app/web" in paths("--view", "web")


def test_a_broken_file_stops_it_unless_the_view_hides_it(write):
    manifest({"url": write("db.yaml", "a: ["), "at": "db"}, TREE, web=WEB)
    assert paths("--view", "web")
    assert "db.yaml" in refusal("vault")


@pytest.mark.parametrize(
    "source",
    [
        {"url": "s3://bucket/db.yaml", "expand": True},
        {"url": "absent.yaml", "expand": True},
        {"url": "db.enc.yaml", "expand": True, "decrypt": "sops"},
        {"url": "vault://sys/policies/acl/x"},
    ],
)
def test_what_cannot_be_known_makes_it_incomplete_unless_the_view_hides_it(source):
    manifest({**source, "at": "db", "name": "it"}, TREE, web=WEB)
    result = policy("vault", status=1)
    assert "INCOMPLETE" in result.stdout
    assert re.search("INCOMPLETE: (cannot cover )?the source it", result.stderr)
    assert "sys/" not in "".join(rules(result.stdout))
    assert "INCOMPLETE" not in policy("vault", "--view", "web").stdout


def test_a_source_that_no_load_could_use_is_an_error():
    manifest({"url": "vault://secret/db?kv_verison=1"}, TREE)
    assert "unknown option 'kv_verison'" in refusal("vault")


@pytest.mark.parametrize("text", ["a: ${key:a}", "a: ${secret:vault}", "a: ${key:b..c}"])
def test_local_sources_that_do_not_expand_make_it_incomplete(write, text):
    manifest(expanding(write, text), TREE)
    assert "cannot expand a" in policy("vault", status=1).stderr


def test_a_reference_that_a_load_would_refuse_gets_no_right(write):
    manifest(expanding(write, "a: ${secret:s3:bucket/admin.yaml}"), "s3://bucket/app.yaml")
    result = policy("iam", status=1)
    assert "admin" not in result.stdout
    assert "not a secret store" in result.stderr


def test_sources_of_other_stores_are_named():
    manifest("s3://bucket/a.yaml", "https://127.0.0.1:9/a.json", TREE)
    said = policy("vault").stderr
    assert "Not covered (see --format iam): s3://bucket/a.yaml." in said
    assert "Not covered (no policy format): https://127.0.0.1:9/a.json." in said
    assert "Choose from: iam, vault" in refusal("hcl")


def test_a_view_that_needs_nothing_says_so():
    manifest({"url": TREE, "at": "db"}, web=WEB)
    assert policy("vault", "--view", "web").stdout.endswith("# It reads nothing from Vault.\n")


def test_a_single_value_is_its_secret_and_with_other_sources_a_listing():
    one = ["--allow", "db.host", "--allow", "db.port", "-s", TREE]
    assert paths(*one) == ["secret/metadata/app/", "secret/data/app/db"]
    assert paths("-s", "s3://bucket/a.yaml", *one) == [*paths(*one), "secret/metadata/app/db/"]
    text = policy("vault", *one).stdout
    assert 'granted whole, though a part is hidden\npath "secret/data/app/db"' in text
    assert "WARNING" not in text


def test_a_mount_is_as_any_source_states_it_and_otherwise_a_stated_guess(write):
    base = expanding(write, "a: ${secret:vault:team/old/a} ${secret:vault:new/b}")
    manifest(base, "vault://team/old/c?mount=team/old&kv_version=1")
    result = policy("vault")
    assert [*rules(result.stdout)] == ["team/old/c", "new/data/b", "team/old/a"]
    assert "Assumed: new/ is a KV version 2 mount" in result.stdout
    assert "Assumed: team" not in result.stdout
    assert "new/b" in paths("--assume", "new=other")


@pytest.mark.parametrize("assumed", ["secret", "secret=v1", "secrets=kv1", "secret=kv2"])
def test_a_wrong_assumption_is_refused(assumed):
    assert "--assume" in refusal("vault", "-s", f"{TREE}?kv_version=1", "--assume", assumed)


def test_an_empty_assumption_reaches_no_plugin():
    assert "NAME=VALUE" in refusal("vault", "-s", TREE, "--assume", "secret=")


def test_namespaces_are_named_from_the_one_above_them_all():
    eu, us = (f"vault://kv/db?namespace=shop/{region}" for region in ("eu", "us"))
    assert paths("-s", eu) == ["kv/data/db"]
    result = policy("vault", "-s", eu, "-s", us)
    assert [*rules(result.stdout)] == ["eu/kv/data/db", "us/kv/data/db"]
    assert "Write it in the namespace shop." in result.stdout


PLUGIN = """
import confold

class Lines(confold.Rights):
    format = "lines"

    def __init__(self, outline):
        self.outline = outline

    @classmethod
    def render(cls, policy):
        return "".join(
            f"{need.who} {line.path} {line.open} {line.wanted}\\n"
            for need in policy.needs
            for line in need.rights.outline
        )

class Store(confold.Backend):
    def rights(self, request):
        return Lines(request.outline(depth=1))

@confold.hookimpl
def confold_backend(source):
    return Store()
"""


def test_a_strangers_backend_brings_a_format(cli, write, setenv):
    write("site/confold_mine.py", PLUGIN)
    write("site/mine-1.dist-info/METADATA", "Name: mine\nVersion: 1\n")
    write("site/mine-1.dist-info/entry_points.txt", "[confold.backends]\nmine = confold_mine\n")
    setenv(PYTHONPATH=os.path.abspath("site"))
    arguments = ["policy", "-f", "lines", "-s", "mine://a", "--allow", "db.*"]
    assert cli(*arguments).stdout == "mine://a ('db',) False True\n"
    # This format cannot say that it is incomplete, so it is held back.
    done = cli(*arguments, "-s", "{url: absent.yaml, expand: true}")
    assert (done.returncode, done.stdout) == (1, "")


def test_a_load_imports_nothing_for_it(cli):
    code = (
        "import sys, confold_vault, confold_s3, confold_ssm, confold_secretsmanager\n"
        "print([m for m in sys.modules if m.startswith('confold') "
        "and m.endswith(('policy', 'rights', 'outline', 'acl'))])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_a_profile_that_needs_no_rights_gets_an_empty_policy(write):
    vault = "{url: 'vault://secret/a', profiles: [prod]}"
    write("confold.yaml", f"profiles: [dev, prod]\nsources: [{vault}]")
    assert not rules(policy("vault", "-p", "dev").stdout)
