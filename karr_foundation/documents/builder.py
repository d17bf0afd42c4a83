"""Builds plain values from a stream of parser events, within fixed limits and without recursion."""

from typing import Any, NamedTuple

from .scalars import spelling

MAX_BYTES = 8 * 2**20
MAX_VALUES = 500_000
MAX_TEXT = 32 * 2**20
MAX_DEPTH = 50

MERGE = object()
"""Stands for YAML's merge key `<<`, as distinct from a quoted key with that text."""
_NO_KEY = object()


class Malformed(Exception):
    """A fault on one line of a document. The reader adds the source and raises it as InvalidDocument."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line


class _Anchor(NamedTuple):
    """An anchored value, with what each alias of it counts against the limits."""

    value: Any
    values: int
    characters: int
    height: int


class _OpenContainer:
    """A mapping or list whose end has not been seen yet."""

    __slots__ = ("anchor", "height", "key", "line", "lines", "merged", "totals_before", "value")

    def __init__(self, value: Any, anchor: str | None, line: int, totals_before: tuple[int, int]) -> None:
        self.value = value
        self.anchor = anchor
        self.line = line
        self.totals_before = totals_before
        self.height = 1
        self.key: Any = _NO_KEY
        self.lines: dict[Any, int] = {}
        self.merged: list[dict[str, Any]] = []


class Builder:
    """Assembles one document, and notes the line of each key and item. The JSON and YAML readers both feed it.

    An alias counts against the limits as everything that it stands for, so a small file that would expand into a huge
    value is refused before it is expanded.
    """

    def __init__(self) -> None:
        self.roots: list[Any] = []
        """Empty until the document is complete, and then a list of its one value."""
        self.lines: dict[int, dict[Any, int]] = {}
        """For the `id` of each mapping and list, the line of each of its keys or indexes."""
        self._stack: list[_OpenContainer] = []
        self._anchors: dict[str, _Anchor] = {}
        self._values = 0
        self._characters = 0

    @property
    def wants_key(self) -> bool:
        """Whether the next value will be a key of a mapping."""
        return bool(self._stack) and self._stack[-1].key is _NO_KEY and type(self._stack[-1].value) is dict

    @property
    def key(self) -> Any:
        """The key that the next value belongs to, if it is the value of a mapping."""
        return self._stack[-1].key if self._stack else None

    def scalar(self, value: Any, line: int, anchor: str | None = None) -> None:
        """Add a scalar, as a key or as a value."""
        size = len(value) if type(value) is str else 0
        self._count(1, size, line)
        if anchor:
            self._anchors[anchor] = _Anchor(value, values=1, characters=size, height=0)
        self._insert(value, line, 0)

    def alias(self, anchor: str, line: int) -> None:
        """Add the value that an earlier anchor names."""
        if anchor not in self._anchors:
            raise Malformed(line, f"*{anchor} names no anchor above it; quote text that starts with *")
        target = self._anchors[anchor]
        self._count(target.values, target.characters, line)
        self._check_depth(target.height, line)
        self._insert(target.value, line, target.height)

    def open(self, value: Any, line: int, anchor: str | None = None) -> None:
        """Start a mapping or a list. `value` is the empty dict or list to fill."""
        self._check_depth(1, line)
        self._stack.append(_OpenContainer(value, anchor, line, (self._values, self._characters)))
        self._count(1, 0, line)

    def close(self) -> None:
        """End the innermost mapping or list. A mapping's own keys outrank those that it merges with `<<`."""
        node = self._stack.pop()
        for source in node.merged:
            for key, value in source.items():
                if key not in node.value:
                    node.value[key] = value
                    node.lines[key] = self.lines[id(source)][key]
        self.lines[id(node.value)] = node.lines
        if node.anchor:
            values_before, characters_before = node.totals_before
            values, characters = self._values - values_before, self._characters - characters_before
            self._anchors[node.anchor] = _Anchor(node.value, values, characters, node.height)
        self._insert(node.value, node.line, node.height)

    def _count(self, values: int, characters: int, line: int) -> None:
        """Add to the totals of values and of characters, and raise Malformed if either passes its limit."""
        self._values += values
        self._characters += characters
        if self._values > MAX_VALUES:
            raise Malformed(line, f"more than {MAX_VALUES:,} keys and values, with aliases expanded")
        if self._characters > MAX_TEXT:
            raise Malformed(line, f"more than {MAX_TEXT // 2**20} MiB of text, with aliases expanded")

    def _check_depth(self, height: int, line: int) -> None:
        if len(self._stack) + height > MAX_DEPTH:
            raise Malformed(line, f"nested more than {MAX_DEPTH} levels deep")

    def _insert(self, value: Any, line: int, height: int) -> None:
        """Put a finished value into the open mapping or list, or make it the root.

        `height` is the number of levels that the value holds: 0 for a scalar, 1 for a flat list.
        """
        if not self._stack:
            if value is not None:
                if self.roots:
                    raise Malformed(line, "a second document starts here; a file holds only one")
                self.roots.append(value)
            return
        parent = self._stack[-1]
        if height >= parent.height:
            parent.height = height + 1
        if type(parent.value) is list:
            parent.lines[len(parent.value)] = line
            parent.value.append(value)
        elif parent.key is _NO_KEY:
            if height:
                raise Malformed(line, "a key must be text; quote a value that starts with { or [")
            key = value if value is MERGE or type(value) is str else spelling(value)
            if key in parent.lines:
                name = "<<" if key is MERGE else key
                raise Malformed(line, f"the key '{name}' is given twice, first on line {parent.lines[key]}")
            parent.key = key
            parent.lines[key] = line
        else:
            if parent.key is MERGE:
                parent.merged = value if type(value) is list else [value]
                if not all(type(source) is dict for source in parent.merged):
                    raise Malformed(line, "<< merges only a mapping or a list of mappings")
            else:
                parent.value[parent.key] = value
            parent.key = _NO_KEY
