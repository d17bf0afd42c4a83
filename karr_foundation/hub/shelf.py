"""Reads the refs under one prefix, which hold one small document each, and parses only those that have changed."""

from collections.abc import Callable, Mapping
from typing import Generic, TypeVar

from ..errors import InvalidDocument
from .refs import HubRefs

T = TypeVar("T")


class Shelf(Generic[T]):
    """A cache of the parsed documents under one prefix. Jobs, machine records and pools each have a shelf."""

    def __init__(self, refs: HubRefs, prefix: str, parse: Callable[[bytes, str], T]) -> None:
        """`parse` gets a payload and the rest of its ref's name, and may raise InvalidDocument."""
        self._refs = refs
        self._prefix = prefix
        self._parse = parse
        self._commits: dict[str, str] = {}
        self._read: dict[str, T | str] = {}

    def current(self) -> Mapping[str, T | str]:
        """Return each document of the present view by name, in order, or else why it is unreadable."""
        folder = self._refs.folders.get(self._prefix)
        commits = {ref[len(self._prefix) :]: self._refs.refs[ref] for ref in (folder.names if folder else ())}
        if commits != self._commits:
            unread = [name for name, commit in commits.items() if self._commits.get(name) != commit]
            payloads = self._refs.read_many([self._prefix + name for name in unread])
            read = self._read | {name: self._parsed(payloads[self._prefix + name], name) for name in unread}
            self._commits, self._read = commits, {name: read[name] for name in sorted(commits)}
        return self._read

    def _parsed(self, payload: bytes, name: str) -> T | str:
        try:
            return self._parse(payload, name)
        except InvalidDocument as error:
            return error.problems[0]
