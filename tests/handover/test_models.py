import dataclasses
import logging
import sys
import uuid
from typing import Literal, NotRequired, TypedDict

import pydantic
import pytest

import confold
from support.leaks import CANARY, fails


class Server(pydantic.BaseModel):
    host: str
    port: int


class Database(pydantic.BaseModel):
    poolSize: int = 1
    servers: list[Server]
    by_zone: dict[str, Server | None] = {}
    label: str = pydantic.Field("", alias="X-Label")
    fallback: "Database | None" = None


@dataclasses.dataclass
class ServerClass:
    host: str
    port: int


@dataclasses.dataclass
class DatabaseClass:
    poolSize: int
    servers: list[ServerClass]


class ServerDict(TypedDict):
    host: str
    port: int


class DatabaseDict(TypedDict):
    poolSize: int
    servers: list[ServerDict]
    spare: NotRequired[ServerDict | None]


DATA = {"db": {"POOLSIZE": "4", "Servers": [{"HOST": "a", "port": "1"}], "unused": 1}}


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        (Database, Database(poolSize=4, servers=[Server(host="a", port=1)])),
        (DatabaseClass, DatabaseClass(4, [ServerClass("a", 1)])),
        (DatabaseDict, {"poolSize": 4, "servers": [{"host": "a", "port": 1}]}),
    ],
)
def test_fields_match_keys_in_any_case(schema, expected):
    assert confold.load(DATA).get_section("db", schema) == expected
    root = confold.load(DATA["db"])
    assert root.bind(schema) == root.get_section("", schema) == expected


def test_only_fields_are_respelled_however_deep():
    inner = {"SERVERS": [], "x-label": "l", "BY_ZONE": {"EU": {"HOST": "a", "PORT": 1}}}
    model = confold.load({"servers": [], "FALLBACK": inner}).bind(Database).fallback
    assert (model.label, model.by_zone) == ("l", {"EU": Server(host="a", port=1)})


def test_an_item_of_a_list_is_a_section_too():
    assert confold.load(DATA).get_section("db.servers[0]", Server).port == 1


def test_an_absent_section_is_missing():
    with fails("missing", "cache"):
        confold.load(DATA).get_section("cache", Server)


@pytest.mark.parametrize("schema", [Database, DatabaseClass, DatabaseDict])
def test_one_error_lists_every_bad_field_with_its_origin(write, setenv, schema):
    write("a.yaml", f"db:\n  servers:\n  - port: 1\n  - host: b\n    port: {CANARY}\n")
    setenv(APP_DB__POOLSIZE=CANARY)
    with fails("validation_failed") as caught:
        confold.load("a.yaml", "env://APP_").get_section("db", schema)
    lines = str(caught.value).splitlines()[1:]
    assert [line.split(":")[0].strip() for line in lines] == [
        "db.poolSize",
        "db.servers[0].host",
        "db.servers[1].port",
    ]
    assert [line.rpartition(" ")[2] for line in lines] == [
        "(APP_DB__POOLSIZE)",
        "(a.yaml:3)",
        "(a.yaml:5)",
    ]
    assert (caught.value.path, caught.value.source) == ("db.poolSize", "env://APP_")


def test_an_absent_field_is_named_without_its_neighbours_values(setenv, caplog):
    class Settings(pydantic.BaseModel):
        token: str
        region: str

    setenv(APP_TOKEN=CANARY)
    with caplog.at_level(logging.DEBUG), fails("validation_failed", "region: field required"):
        confold.load("env://APP_").bind(Settings)
    assert CANARY not in caplog.text


class Cat(pydantic.BaseModel):
    kind: Literal["cat"]


class Dog(pydantic.BaseModel):
    kind: Literal["dog"]


class Talkative(pydantic.BaseModel):
    pet: Cat | Dog = pydantic.Field(discriminator="kind", default=None)
    number: int | float = 0
    id: uuid.UUID | None = None
    raises: str = ""

    @pydantic.field_validator("raises")
    @classmethod
    def refuse(cls, value):
        raise (ValueError if value == CANARY else KeyError)(value)


@pytest.mark.parametrize(
    ("data", "word"),
    [
        ({"pet": {"kind": CANARY}}, "pet: "),
        ({"number": CANARY}, "number: "),
        ({"id": CANARY}, "id: not a valid uuid"),
        ({"raises": CANARY}, "raises: a validator raised ValueError"),
        ({"raises": CANARY + "!"}, "KeyError"),
    ],
)
def test_no_message_of_pydantic_or_of_a_validator_carries_a_value(data, word):
    with fails("validation_failed", word):
        confold.load(data).bind(Talkative)


def test_a_class_that_is_no_schema_is_refused():
    with fails("invalid_source", "cannot bind"):
        confold.load(DATA).bind(pytest.MonkeyPatch)


def test_without_pydantic_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pydantic", None)
    monkeypatch.delitem(sys.modules, "confold._result.models", raising=False)
    with fails("invalid_source", '"models" extra'):
        confold.load(DATA).bind(Server)


def test_an_alias_is_matched_in_any_case_even_under_exact_case():
    class Aliased(pydantic.BaseModel):
        debug: bool = pydantic.Field(False, alias="DEBUG")
        port: int = pydantic.Field(0, validation_alias=pydantic.AliasPath("Db", "Port"))

    model = confold.load({"debug": "true", "db": {"port": 1}}, case="exact").bind(Aliased)
    assert (model.debug, model.port) == (True, 1)


def test_a_boolean_is_not_a_number():
    with fails("validation_failed", "port: should be a valid integer"):
        confold.load({"host": "h", "port": True}).bind(Server)


def test_a_typed_dict_can_be_a_field_of_a_dataclass():
    schema = dataclasses.make_dataclass("Outer", [("server", ServerDict)])
    assert confold.load({"server": {"host": "h", "PORT": "1"}}).bind(schema).server["port"] == 1


def test_json_text_fills_a_list_field_but_not_a_text_one(setenv):
    setenv(APP_SERVERS='[{"HOST": "[1]", "port": 1}]')
    assert confold.load("env://APP_").bind(Database).servers == [Server(host="[1]", port=1)]
