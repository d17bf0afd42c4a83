"""Builds plain values from a stream of parser events, within fixed limits and without recursion."""

from typing import Any

from .scalars import spelling

MAX_BYTES = 8 * 2**20
MAX_VALUES = 500_000
MAX_TEXT = 32 * 2**20
MAX_DEPTH = 50

MERGE = object()
_NO_KEY = object()


class Malformed(Exception):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line


class _Open:
    """A mapping or list whose end has not been seen yet."""

    __slots__ = ("anchor", "before", "height", "key", "line", "lines", "merged", "value")

    def __init__(self, value: Any, anchor: str | None, line: int, before: tuple[int, int]) -> None:
        self.value = value
        self.anchor = anchor
        self.line = line
        self.before = before
        self.height = 1
        self.key: Any = _NO_KEY
        self.lines: dict[Any, int] = {}
        self.merged: list[dict[str, Any]] = []


class Builder:
    """An alias counts as everything that it stands for, so a bomb is refused before it is expanded."""

    def __init__(self) -> None:
        self.roots: list[Any] = []
        self.lines: dict[int, dict[Any, int]] = {}
        self._stack: list[_Open] = []
        self._anchors: dict[str, tuple[Any, int, int, int]] = {}
        self._values = 0
        self._text = 0

    @property
    def wants_key(self) -> bool:
        return bool(self._stack) and self._stack[-1].key is _NO_KEY and type(self._stack[-1].value) is dict

    def scalar(self, value: Any, line: int, anchor: str | None = None) -> None:
        size = len(value) if type(value) is str else 0
        self._count(1, size, line)
        if anchor:
            self._anchors[anchor] = (value, 1, size, 0)
        self._place(value, line, 0)

    def alias(self, anchor: str, line: int) -> None:
        if anchor not in self._anchors:
            raise Malformed(line, f"*{anchor} names no anchor above it; quote text that starts with *")
        value, values, text, height = self._anchors[anchor]
        self._count(values, text, line)
        self._check_depth(height, line)
        self._place(value, line, height)

    def open(self, value: Any, line: int, anchor: str | None = None) -> None:
        self._check_depth(1, line)
        self._stack.append(_Open(value, anchor, line, (self._values, self._text)))
        self._count(1, 0, line)

    def close(self) -> None:
        node = self._stack.pop()
        for source in node.merged:
            for key, value in source.items():
                if key not in node.value:
                    node.value[key] = value
                    node.lines[key] = self.lines[id(source)][key]
        self.lines[id(node.value)] = node.lines
        if node.anchor:
            values, text = self._values - node.before[0], self._text - node.before[1]
            self._anchors[node.anchor] = (node.value, values, text, node.height)
        self._place(node.value, node.line, node.height)

    def _count(self, values: int, text: int, line: int) -> None:
        self._values += values
        self._text += text
        if self._values > MAX_VALUES:
            raise Malformed(line, f"more than {MAX_VALUES:,} keys and values, with aliases expanded")
        if self._text > MAX_TEXT:
            raise Malformed(line, f"more than {MAX_TEXT // 2**20} MiB of text, with aliases expanded")

    def _check_depth(self, height: int, line: int) -> None:
        if len(self._stack) + height > MAX_DEPTH:
            raise Malformed(line, f"nested more than {MAX_DEPTH} levels deep")

    def _place(self, value: Any, line: int, height: int) -> None:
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
