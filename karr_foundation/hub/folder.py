"""Follows the refs under one prefix, so that a reader parses only those that have changed."""


class Folder:
    """Tracks the refs under one prefix, and which of them have changed since its single reader last read them."""

    def __init__(self) -> None:
        self.names: set[str] = set()
        self._changed: set[str] = set()
        self._read: set[str] = set()

    def notice(self, name: str, *, exists: bool) -> None:
        """Note that a ref has appeared, changed or gone. A ref that came and went unread does not count as changed."""
        if exists:
            self.names.add(name)
        else:
            self.names.discard(name)
        if exists or name in self._read:
            self._changed.add(name)
        else:
            self._changed.discard(name)

    @property
    def changes(self) -> frozenset[str]:
        """The refs that have appeared, changed or gone since `mark_read`."""
        return frozenset(self._changed)

    def mark_read(self) -> None:
        self._read -= self._changed
        self._read |= self._changed & self.names
        self._changed = set()
