import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

import confold
from confold import Document, Filtered, Source
from support.leaks import CANARY, fails
from support.strategies import leaves_of, trees

DATA = {"db": {"host": 1, "password": 2, "primary": {"host": 3}}, "top": 4, "empty": {}}
EVERYTHING = ["db.host", "db.password", "db.primary.host", "empty", "top"]

keys = st.sampled_from(["a", "b", "c", "a.b"])
small_trees = trees(st.integers(0, 3), keys)
patterns = st.builds(
    lambda names, last: ".".join([*names, last]),
    st.lists(st.sampled_from("ab*"), max_size=3),
    st.sampled_from(["a", "b", "*", "**"]),
)
rules = st.fixed_dictionaries(
    {"allow": st.none() | st.lists(patterns, max_size=3), "deny": st.lists(patterns, max_size=2)}
)


@pytest.mark.parametrize(
    ("rule", "kept"),
    [
        ({}, EVERYTHING),
        ({"allow": ["**"]}, EVERYTHING),
        ({"allow": ["db"]}, []),
        ({"allow": []}, []),
        ({"allow": ["db.*"]}, ["db.host", "db.password"]),
        ({"allow": "DB.**"}, EVERYTHING[:3]),
        ({"allow": ["*"]}, ["empty", "top"]),
        ({"allow": ["top", "*.*.host"]}, ["db.primary.host", "top"]),
        ({"deny": ["db.password"]}, ["db.host", "db.primary.host", "empty", "top"]),
        ({"allow": ["db.**"], "deny": ["db.password"]}, ["db.host", "db.primary.host"]),
        ({"deny": "db"}, ["empty", "top"]),
        ({"deny": "db.*"}, ["db.primary.host", "empty", "top"]),
        ({"deny": "top.**"}, EVERYTHING),
    ],
    ids=str,
)
def test_a_filter_and_a_view_let_through_what_the_patterns_say(rule, kept):
    assert confold.load(Filtered(DATA, **rule)).keys() == kept
    assert confold.load(Source(DATA, **rule)).keys() == kept
    assert confold.load(DATA).view(**rule).keys() == kept


def test_a_leaf_must_pass_every_filter_around_it():
    source = Filtered(Filtered(Source(DATA, deny="db.host"), allow="db.**"), allow="*.*")
    assert confold.load(source).keys() == ["db.password"]


@pytest.mark.parametrize(
    ("data", "deny", "held"),
    [
        ({"users": [{"name": "a"}, {"password": 1}]}, "users.*.password", True),
        ({"users": [{"Password": 1}]}, "users.password", True),
        ({"users": [[{"auth": {"password": 1}}]]}, "users.auth.password", True),
        ({"users": ["a"]}, "users.**", True),
        ({"users": [{"name": "a"}]}, "users.*.password", False),
        ({"db.password": 1}, "db.password", True),
        ({"app": {"db.main.password": 1}}, "app.*.password", True),
        ({"a.b.c": 1}, r"a.b\.c", True),
        ({"db.host": 1}, "db", True),
        ({"db_password": 1}, "db.password", False),
    ],
    ids=str,
)
def test_a_deny_holds_back_more_than_its_exact_match(data, deny, held):
    assert (confold.load(Filtered(data, deny=deny)).keys() == []) is held
    assert (confold.load(data).view(deny=deny).keys() == []) is held


@pytest.mark.parametrize(
    ("name", "deny", "held"),
    [
        ("DB_PASSWORD", "db.password", True),
        ("DB_POOL_SIZE", "db.pool_size", True),
        ("DB_POOL_SIZE", "db.poolSize", True),
        ("MAIN_DB_PASSWORD", "*.password", True),
        ("DB_PASSWORD", "DB_PASSWORD", True),
        ("DB_PASSWORD", "db", True),
        ("DB__PRIMARY__HOST", "db.*", False),
        ("DBX_PASSWORD", "db.password", False),
    ],
)
def test_a_deny_reads_the_underscores_of_an_env_name_as_separators(setenv, name, deny, held):
    setenv(**{f"APP_{name}": "x"})
    assert (confold.load(Filtered("env://APP_", deny=deny)).keys() == []) is held
    assert (confold.load("env://APP_").view(deny=deny).keys() == []) is held


def test_a_deny_holds_an_env_name_whichever_leaf_it_finds(setenv):
    setenv(APP_DB_PASSWORD=CANARY, APP_DB_PRIMARY_HOST="x")
    low = {"dbPassword": "low", "db": {"primary": {"host": "h"}}}
    config = confold.load(low, Filtered("env://APP_", deny=["db.password", "db.*"]))
    assert (config["dbPassword"], config["db.primary.host"]) == ("low", "x")


def test_json_text_cannot_carry_a_key_past_a_filter(setenv):
    setenv(APP_DB='{"host": "x", "password": "y"}', APP_USERS='[{"password": "y"}]')
    low = {"db": {"host": "h"}, "users": []}
    config = confold.load(low, Filtered("env://APP_", deny="*.password"))
    assert config.to_dict() == {"db": {"host": "x"}, "users": []}


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"allow": "**.password"}, "one * for each level"),
        ({"deny": "db.pass*"}, "whole key"),
        ({"deny": "users[0].password"}, "Write users"),
        ({"deny": "users[*].password"}, "Write users"),
        ({"allow": [5]}, "must be text"),
        ({"at": "db", "allow": "host"}, "Write db.host"),
        ({"at": "db", "deny": "password"}, "Write db.password"),
        ({"at": "a.b", "allow": "*"}, "Write a.b.**"),
        ({"at": "db", "require": "password"}, "Write db.password"),
        ({"at": "db", "secret": ["password"]}, "Write db.password"),
    ],
    ids=str,
)
def test_a_pattern_that_cannot_mean_what_it_says_is_refused(settings, advice):
    with fails("invalid_source", advice):
        Source(DATA, **settings)


def test_patterns_see_paths_after_the_mount():
    config = confold.load(Filtered(Source({"host": 1, "user": 2}, at="db"), deny="db.user"))
    assert config.keys() == ["db.host"]


def test_what_was_held_back_is_not_kept():
    config = confold.load(Filtered({"a": CANARY, "b": 1}, deny="a"))
    assert "deny a" in str(config.explain("a", reveal=True))
    assert CANARY.encode() not in pickle.dumps(config)


def test_a_view_holds_nothing_that_it_left_out():
    hidden = {"hidden-key": CANARY}
    config = confold.load(
        {"a": hidden, "users": [{"password": CANARY}], "b": hidden, "c": 1},
        Filtered({"held-key": 1}, allow=[]),
        {"a": None, "users": ["plain"], "c": hidden},
    )
    view = config.view(allow=["a", "users", "c"], deny="users.password")
    assert view.to_dict() == {"a": None, "users": ["plain"]}
    stories = "".join(str(view.explain(path, reveal=True)) for path in ("a", "b", "c", "users"))
    for trace in (CANARY, "hidden-key", "held-key"):
        assert trace.encode() not in pickle.dumps(view)
        assert trace not in stories
    assert "by the view" in str(view.explain("b"))


def matches(pattern, path):
    segments = pattern.split(".")
    fits = len(path) >= len(segments) if segments[-1] == "**" else len(path) == len(segments)
    return fits and all(s in ("*", "**", key) for s, key in zip(segments, path, strict=False))


@given(small_trees, rules)
def test_a_filter_adds_nothing_and_keeps_only_what_is_allowed_and_not_denied(tree, rule):
    before = leaves_of(tree)
    after = leaves_of(confold.load(Filtered(tree, **rule)).to_dict())
    assert after.items() <= before.items()
    allow = ["**"] if rule["allow"] is None else rule["allow"]
    allowed = {path for path in before if any(matches(pattern, path) for pattern in allow)}
    denied = {path for path in before if any(matches(pattern, path) for pattern in rule["deny"])}
    assert after.keys() <= allowed - denied
    if not rule["deny"]:
        assert after.keys() == allowed


class Pruning(confold.Backend):
    """Walks a tree, and reads no further wherever the filter lets it stop."""

    def __init__(self, tree):
        self.tree, self.visited = tree, []

    def read(self, request):
        def walk(node, path):
            if isinstance(node, dict) and node:
                if request.wants(path, depth=1):
                    for key, child in node.items():
                        yield from walk(child, (*path, key))
            elif path and request.wants(path):
                self.visited.append(path)
                yield Document({path[-1]: node}, path=path[:-1])

        return list(walk(self.tree, ()))


@given(small_trees, rules, rules)
def test_pruning_never_changes_the_result(tree, inner, outer):
    def load(source):
        return confold.load(Filtered(Source(source, names="literal", **inner), **outer)).to_dict()

    assert load(Pruning(tree)) == load(tree)


def test_pruning_skips_all_that_cannot_get_through_and_explain_says_so():
    backend = Pruning(DATA)
    config = confold.load(Filtered(backend, allow="db.*", deny="db.password"))
    assert backend.visited == [("db", "host")]
    assert "db.primary, never read, not in allow [db.*]" in str(config.explain("db.primary.host"))


def test_a_view_drops_the_whole_history_of_a_leaf_that_it_leaves_out():
    layers = [{"users": [CANARY]}, {"users": [CANARY]}, {"users": [{"password": "x"}]}]
    assert CANARY.encode() not in pickle.dumps(confold.load(*layers).view(deny="users.password"))


def test_a_deny_may_name_a_variable_as_the_shell_has_it(setenv):
    setenv(APP_DB__PASSWORD="x", APP_OTHER="y")
    for deny in ("APP_DB__PASSWORD", "db__password"):
        assert confold.load(Filtered("env://APP_", deny=[deny, "app"])).keys() == ["other"]


def test_patterns_joined_by_a_comma_are_refused():
    with fails("invalid_source", "list"):
        Filtered(DATA, deny="db.password, db.host")
    assert confold.load(Filtered({"a,b": 1}, deny=r"a\,b")).keys() == []
