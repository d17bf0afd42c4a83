"""The names of a board's refs, and the rules that a board adds to the common sync."""

import re
import shlex

from ..errors import KarrError, Warn
from ..git import segments
from ..git.namespace import Layout, Namespace
from ..git.reconcile import Reconciliation, Refs
from ..git.repository import Git

LAYOUT = Layout(
    name="board",
    shared="refs/karr/",
    mirror="refs/karr-remote/origin/",
    fetched="refs/karr-local/fetched/origin/",
    tombstones="refs/karr-local/deleted/",
    parked="refs/karr-conflict/origin/",
)
CONFIG = "config"
NEXT_ID = "meta/next-id"
BOARD_ID = "meta/board-id"
ENCODING = "meta/encoding"

_CARD = re.compile(r"tasks/([1-9][0-9]{0,17})/data")


def card_ref(number: int) -> str:
    """Return the name of a card's ref within the board's namespace."""
    return f"tasks/{number}/data"


def log_ref(role: str, email: str) -> str:
    """Return the name of the activity log that one person keeps in one role."""
    return f"log/{_escaped_for_ref(role)}/{_escaped_for_ref(email)}"


def counter(payload: bytes | None) -> int:
    """Read the number that a ref holds. A missing or damaged one counts as 1."""
    text = (payload or b"").strip()
    return int(text) if text.isdigit() and len(text) < 19 else 1


def _escaped_for_ref(text: str) -> str:
    """Percent-encode whatever is not safe in one component of a ref name."""
    unsafe = rb"[^A-Za-z0-9._-]|\.{2,}|^\.|\.$|\.(?=lock$)"
    raw = text.encode(errors="surrogateescape")
    return re.sub(unsafe, lambda match: b"".join(b"%%%02X" % byte for byte in match[0]), raw).decode()


class BoardRefs(Namespace):
    """The refs under `refs/karr/`. `Board` reads, writes and syncs them through this class."""

    holds_back = False  # A card and its entry in the activity log must arrive together.

    def __init__(self, git: Git, warn: Warn) -> None:
        super().__init__(git, LAYOUT, warn)

    def card_numbers(self) -> list[int]:
        """Return the numbers of all cards, in ascending order."""
        return sorted(int(match[1]) for match in map(_CARD.fullmatch, self.refs) if match)

    def merge(self, name: str, ours: bytes, theirs: bytes) -> bytes | None:
        """Merge a ref that changed on both sides: the higher counter wins, and a log keeps the lines of both.

        For any other ref return None, which lets the remote win.
        """
        if name == NEXT_ID:
            return max(theirs, ours, key=counter)
        return segments.merge_lines(ours, theirs) if name.startswith("log/") else None

    def review(self, remote: Refs, plan: Reconciliation) -> Reconciliation:
        """Refuse a pull that would replace or delete the board. A pull never drops the board id or lowers next-id."""
        ours, theirs = self._board_id(self.refs), self._board_id(remote)
        if ours and theirs and ours != theirs:
            raise KarrError(f"the remote of {self.git.directory} holds another board (its board-id differs)")
        deleted = {*plan.take, *plan.conflicts} - remote.keys()
        if CONFIG in deleted or (deleted and not remote):
            push = shlex.join(["git", "-C", str(self.git.directory), "push", "origin", "refs/karr/*:refs/karr/*"])
            raise KarrError(f"the remote has lost its board, and a pull would delete this copy; to put it back: {push}")
        keep = {BOARD_ID} if ours and not theirs else set()
        if counter(self._payload(remote, NEXT_ID)) < counter(self._payload(self.refs, NEXT_ID)):
            keep.add(NEXT_ID)
        return Reconciliation(
            take=tuple(name for name in plan.take if name not in keep),
            conflicts=tuple(name for name in plan.conflicts if name not in keep),
        )

    def _board_id(self, refs: Refs) -> bytes:
        return b"".join(self._payload(refs, BOARD_ID).split())

    def _payload(self, refs: Refs, name: str) -> bytes:
        return (self.git.read(refs[name]) if name in refs else None) or b""
