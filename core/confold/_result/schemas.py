"""Respell keys the way a schema's fields are spelled, by walking pydantic's core schema."""

import sys
import types
import typing
from collections.abc import Iterator, Sequence
from typing import Any

from confold._tree.paths import Case

_CHOICES = ("choices", "steps")
_WRAPPED = ("schema", "lax_schema", "python_schema")


class Fitter:
    """Gives each key the spelling of the field that it matches in any letter case."""

    def __init__(self, schema: Any, case: Case) -> None:
        self._schema = schema
        self._exact = case == "exact"
        self._definitions = {item["ref"]: item for item in schema.get("definitions", ())}
        self._shapes: dict[int, list[Any]] = {}

    def fit(self, value: Any) -> Any:
        return value if self._exact else self._fit(value, [self._schema])

    def _fit(self, value: Any, schemas: Sequence[Any]) -> Any:
        if not schemas or not isinstance(value, dict | list):
            return value
        shapes = [shape for schema in schemas for shape in self._shapes_of(schema)]
        if isinstance(value, list):
            items = [item for shape in shapes for item in _listed(shape.get("items_schema"))]
            return [self._fit(item, items) for item in value]
        others = [shape["values_schema"] for shape in shapes if "values_schema" in shape]
        fields: dict[str, list[Any]] = {}
        for shape in shapes:
            for name, schema in _fields(shape):
                fields.setdefault(name, []).append(schema)
        spellings = {name.lower(): name for name in fields}
        fitted = {}
        for key, item in value.items():
            name = str(key if key in fields else spellings.get(key.lower(), key))
            name = key if name in value or name in fitted else name
            fitted[name] = self._fit(item, fields.get(name, others))
        return fitted

    def _shapes_of(self, schema: Any) -> list[Any]:
        """Return the schemas that may take a value, looking through wrappers and unions."""
        if id(schema) not in self._shapes:
            self._shapes[id(schema)] = []  # for a schema that refers to itself
            inner = [schema[key] for key in _WRAPPED if key in schema]
            inner += [choice for key in _CHOICES for choice in _listed(schema.get(key))]
            if schema["type"] == "definition-ref":
                inner += _listed(self._definitions.get(schema["schema_ref"]))
            shapes = [shape for one in inner for shape in self._shapes_of(one)]
            self._shapes[id(schema)] = shapes or [schema]
        return self._shapes[id(schema)]


def _listed(schemas: Any) -> list[Any]:
    """Return the schemas in a place that holds none, one, a list, or a mapping by tag."""
    if isinstance(schemas, dict):
        schemas = [schemas] if isinstance(schemas.get("type"), str) else schemas.values()
    return [item[0] if isinstance(item, tuple) else item for item in schemas or ()]


def _fields(shape: Any) -> Iterator[tuple[str, Any]]:
    """Yield each name that a field answers to, with the field's schema."""
    fields = shape.get("fields", {})
    for name, field in fields.items() if isinstance(fields, dict) else _by_name(fields):
        yield name, field["schema"]
        alias = field.get("validation_alias", [])
        for path in [alias] if isinstance(alias, str) else alias:
            if isinstance(first := path[0] if isinstance(path, list) else path, str):
                yield first, field["schema"]


def _by_name(fields: list[Any]) -> Iterator[tuple[str, Any]]:
    return ((field["name"], field) for field in fields)


def with_typed_dicts_ported(annotation: Any, seen: tuple[Any, ...] = ()) -> Any:
    """Return a type that pydantic accepts: before Python 3.12 it refuses `typing.TypedDict`."""
    if sys.version_info >= (3, 12) or annotation in seen:
        return annotation
    if typing.is_typeddict(annotation):
        import typing_extensions

        hints = typing.get_type_hints(annotation, include_extras=True)
        fields = {
            name: with_typed_dicts_ported(hint, (*seen, annotation)) for name, hint in hints.items()
        }
        for name in annotation.__optional_keys__:
            if typing.get_origin(fields[name]) not in (typing.Required, typing.NotRequired):
                fields[name] = typing.NotRequired[fields[name]]
        return typing_extensions.TypedDict(annotation.__name__, fields)  # type: ignore[operator]  # built at run time
    arguments = typing.get_args(annotation)
    ported = tuple(with_typed_dicts_ported(argument, seen) for argument in arguments)
    if ported == arguments:
        return annotation
    origin = typing.get_origin(annotation)
    generic: Any = typing.Union if origin is types.UnionType else origin
    return generic[ported if len(ported) > 1 else ported[0]]
