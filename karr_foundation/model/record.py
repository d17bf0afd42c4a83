"""The base of every typed value that is stored as a document."""

import dataclasses
import inspect
import types
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeVar, cast

R = TypeVar("R", bound="Record")
T = TypeVar("T")

NOTHING: Mapping[str, Any] = types.MappingProxyType({})


class _Renamed(NamedTuple):
    key: str
    default: Any


def stored_as(key: str, default: T) -> T:
    """Declare an attribute whose key in the document is not its name."""
    return cast(T, _Renamed(key, default))


def mapping(key: str | None = None) -> Mapping[str, Any]:
    """Declare an attribute that holds a mapping, and is empty by default. `key` is as for `stored_as`."""
    return stored_as(key, NOTHING) if key else NOTHING


def part(kind: type[R]) -> R:
    """Declare an attribute that holds another record, and is empty by default."""
    return kind()


if TYPE_CHECKING:
    from dataclasses import replace as replace

    from typing_extensions import dataclass_transform

    @dataclass_transform(frozen_default=True, kw_only_default=True, eq_default=False)
    def record(cls: type[T]) -> type[T]: ...

else:
    # To mypy, records are frozen dataclasses. Generated dataclass methods would be slow on a step's 50 attributes,
    # so at run time an instance stores only the attributes that are set, and the class holds the defaults.

    def record(cls):
        """Declare a subclass of `Record`."""
        cls._attributes = dict(getattr(cls, "_attributes", {}))
        for name in (name for name in inspect.get_annotations(cls) if not name.startswith("_")):
            declared = vars(cls).get(name, dataclasses.MISSING)
            key, default = declared if type(declared) is _Renamed else (name, declared)
            position = cls._attributes[name].position if name in cls._attributes else len(cls._attributes)
            cls._attributes[name] = _Attribute(position, key, default)
            setattr(cls, name, default)
        cls._by_key = {each.key: (name, each.default) for name, each in cls._attributes.items() if name != "extra"}
        cls._required = {name for name, each in cls._attributes.items() if each.default is dataclasses.MISSING}
        return cls

    def replace(original, /, **changes):
        """Return a copy of a record with some attributes changed."""
        known = original._attributes
        return type(original)(**{name: value for name, value in vars(original).items() if name in known} | changes)


class _Attribute(NamedTuple):
    position: int
    key: str
    default: Any


@record
class Record:
    """A frozen document whose known keys are typed attributes. This module's `replace` makes a changed copy.

    `of(fields).fields` gives back exactly what was read, because a signature covers it and other programs add keys of
    their own. An attribute at its default is left out of the document, and a record with no keys is false.
    """

    _attributes: ClassVar[dict[str, _Attribute]]
    _by_key: ClassVar[dict[str, tuple[str, Any]]]
    """The name and the default of the attribute for each key of the document."""

    extra: Mapping[str, Any] = mapping()
    """The keys that this class does not know, and known keys that were stored with their default value."""

    @classmethod
    def of(cls: type[R], fields: Mapping[str, Any]) -> R:
        """Read a document that its schema has accepted."""
        known, extra = {}, {}
        for key, stored in fields.items():
            name, default = cls._by_key.get(key, ("", None))
            value = tuple(stored) if type(stored) is list else stored
            if isinstance(default, Record):
                value = default.of(stored) if stored and isinstance(stored, Mapping) else default
            if name and value is not default and (isinstance(value, Record) or value != default):
                known[name] = value
            else:
                extra[key] = stored
        return cls(**known, extra=extra or NOTHING)

    @property
    def fields(self) -> dict[str, Any]:
        """The record as a plain document."""
        return self.fields_without(())

    def fields_without(self, keys: Collection[str]) -> dict[str, Any]:
        """Return the record as a plain document that lacks these keys."""
        document, attributes = {key: value for key, value in self.extra.items() if key not in keys}, self._attributes
        given = sorted((attributes[name], value) for name, value in vars(self).items() if name in attributes)
        for (position, key, default), value in given:
            if value is default or key in keys or not position:  # The first attribute is `extra`.
                continue
            if isinstance(value, Record):
                if part := value.fields:
                    document[key] = part
            elif value != default:
                document[key] = list(value) if type(value) is tuple else value
        return document

    def __eq__(self, other: object) -> bool:
        return self is other or (type(other) is type(self) and self.fields == other.fields)

    def __bool__(self) -> bool:
        attributes = self._attributes
        return any(name in attributes and value != attributes[name].default for name, value in vars(self).items())

    def __repr__(self) -> str:
        return f"{type(self).__name__}.of({self.fields!r})"

    if not TYPE_CHECKING:

        def __init__(self, **values):
            if not self._required <= values.keys() <= self._attributes.keys():
                raise TypeError(f"{type(self).__name__} cannot be made of {', '.join(values)}")
            vars(self).update(values)

        def __setattr__(self, name, value):
            raise dataclasses.FrozenInstanceError(f"cannot assign to {name}")

        # A `report` callback may read its step as a mapping. Hiding this from mypy keeps our own code to attributes.
        def get(self, key, default=None):
            return self.fields.get(key, default)

        def __getitem__(self, key):
            return self.fields[key]

        def __contains__(self, key):
            return key in self.fields

        def keys(self):
            return self.fields.keys()


def updated(fields: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return a plain document with the changes made; a change to None removes its key."""
    return {key: value for key, value in {**fields, **changes}.items() if value is not None or key not in changes}
