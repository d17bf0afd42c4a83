"""The past chains of each name.

Each entry is a commit whose parent is the previous entry, so adding takes constant time. A name has two refs: when
`new` is full it becomes `old`, and the previous `old` is dropped, so no commit is ever rewritten.
"""

import itertools
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from ..documents import checking
from ..documents.writer import dump_json
from ..errors import InvalidDocument
from ..git.namespace import Commit, Namespace
from ..git.reconcile import Refs
from ..model import stamps
from ..model.chain import Chain, ChainState, Header
from ..model.progress import Progress
from ..model.question import Ask, Question, Reply
from ..model.step import State, Step
from . import formats
from .layout import DEFAULT_HISTORY, HISTORY, LAYOUT, can_name_chain, history_refs

DEFAULT_KEEP = 100

_MOST_MISSING = 10  # Stop reading a ref after this many commits in a row that lack their `data` file.
_PART_BYTES = 2**21  # Steps are stored in files of about this size, each well below the limit on a document.

Ending = Literal["replaced", "cleared", "folded"]


class PastChain(NamedTuple):
    """One entry of a history, without its steps. `schemas/history.json` describes what it is read from."""

    name: str
    commit: str
    token: str
    header: Header
    state: ChainState
    counts: Mapping[State, int]
    seconds: int | None
    ending: Ending
    ended_by: str | None
    ended_at: str
    position: int
    """How many different chains its ref held once this entry was added."""


class History:
    """Reads the histories, and prepares the writes that add to them."""

    def __init__(self, refs: Namespace, view: Refs | None = None) -> None:
        """With a `view`, the histories are read from those refs, such as a fetch's, and not from the clone's."""
        self._refs = refs
        self._git = refs.git
        self._other_view = view

    @property
    def _view(self) -> Refs:
        return self._refs.refs if self._other_view is None else self._other_view

    def tips(self) -> dict[str, str]:
        """Return the commit of the newest entry of each name that has a history."""
        newer = (ref for ref in self._view if ref.startswith(HISTORY) and ref.endswith("/new"))
        folders = {ref[len(HISTORY) :].removesuffix("/new"): ref for ref in newer}
        named = {folder: ref for folder, ref in folders.items() if folder == DEFAULT_HISTORY or can_name_chain(folder)}
        return {"" if folder == DEFAULT_HISTORY else folder: self._view[ref] for folder, ref in named.items()}

    def all_entries(self, name: str) -> Iterator[PastChain]:
        """Yield every entry, newest first. A chain that was unfolded and stored again appears more than once."""
        for ref in history_refs(name):
            yield from filter(None, self._stored(name, ref))

    def newest_entries(self, name: str) -> list[PastChain | None]:
        """Return the newest entry of each of a name's two refs, `new` first. A ref that has none gives None."""
        return [next(filter(None, self._stored(name, ref)), None) for ref in history_refs(name)]

    def find(self, name: str, id: str | None) -> PastChain | None:
        """Return the newest entry of the chain with that id."""
        return next((entry for entry in self.all_entries(name) if entry.header.id == id), None)

    def entries(self, name: str, present: Header) -> Iterator[PastChain]:
        """Yield a name's kept chains, each once, newest first. The `present` chain does not count towards `keep`."""
        seen: set[str | None] = set()
        keep, successor = None, present
        for entry in self.all_entries(name):
            keep = keep or entry.header.keep or DEFAULT_KEEP
            if entry.header.id not in seen:
                seen.add(entry.header.id)
                # A folded chain is not stored again when it is replaced, so its successor says who has replaced it.
                yield entry._replace(ending="replaced", ended_by=successor.by) if entry.ending == "folded" else entry
                successor = entry.header
            if len(seen) - (present.id in seen) >= keep:
                return

    def chain(self, entry: PastChain) -> Chain:
        """Read the whole of a past chain. A step that cannot be read is among its broken ones."""
        source, summary = f"the history of chain {entry.header.id}", self._summary(entry)
        steps, broken = {}, dict(summary.get("broken", {}))
        for part in range(summary["parts"]):
            for number, line in enumerate((self._git.read_file(entry.commit, f"steps-{part}") or b"?").split(b"\n")):
                try:
                    step = Step.of({"id": "", **checking.stored_json(line, source, "step", formats.step_from_0_2)})
                    steps[step.id] = step
                except InvalidDocument as error:
                    broken[f"unreadable-{part}-{number}"] = f"unreadable step: {error.problems[0]}"
        return Chain(entry.name, entry.header, steps, broken, Progress.of(steps), is_past=True)

    def questions(self, entry: PastChain) -> list[Question]:
        """Return the questions of a past chain, with their answers."""
        return [
            Question(
                pair["ask"].get("id", 0), Ask.of(pair["ask"]), Reply.of(pair["reply"]) if "reply" in pair else None
            )
            for pair in self._summary(entry).get("questions", ())
        ]

    def adding(self, chain: Chain, ending: Ending, by: str | None, questions: Sequence[Question]) -> dict[str, Commit]:
        """Return the writes that put a chain into the history of its name."""
        new, old = history_refs(chain.history_name)
        tip, position = self._view.get(new), 1
        if tip and not any(self._git.read_file(tip, file) for file in ("data", "steps-0")):
            tip = None  # Somebody has pointed the ref at something else, which may not even be a commit.
        for entry in self._stored(chain.history_name, new):
            if entry:
                position += entry.position - (entry.header.id == chain.id)
                break
            position += 1
        writes = {}
        if tip and position > (chain.header.keep or DEFAULT_KEEP):
            writes[old], tip, position = Commit(tip), None, 1
        parts = _in_parts([dump_json(formats.step_for_0_2(step.fields)) for step in chain.steps.values()])
        summary = {
            "token": stamps.token(),
            "position": position,
            "header": {key: value for key, value in chain.header.fields.items() if key != "folded"},
            "state": chain.state(),
            "counts": chain.counts(),
            "seconds": chain.seconds(),
            "ending": ending,
            "ended_by": by,
            "ended_at": stamps.stamp(time.time()),
            "parts": len(parts),
            "broken": dict(chain.broken),
            "questions": [{"ask": q.ask.fields, **({"reply": q.reply.fields} if q.reply else {})} for q in questions],
        }
        files = {f"steps-{number}": part for number, part in enumerate(parts)}
        files["data"] = dump_json({key: value for key, value in summary.items() if value is not None})
        return writes | {new: Commit(self._git.store_files(files, tip))}

    def forgetting(self, name: str) -> dict[str, None]:
        """Return the writes that drop the history of a name."""
        return {ref: None for ref in history_refs(name) if ref in self._view}

    def _stored(self, name: str, ref: str) -> Iterator[PastChain | None]:
        """Yield the entries in one ref, newest first. For a damaged entry, warn and yield None."""
        to_come = 1  # At least this many entries remain. This tells a damaged commit from the end of the ref.
        for depth in itertools.count() if ref in self._view else ():
            commit, source = f"{self._view[ref]}~{depth}", f"{LAYOUT.shared}{ref}~{depth}"
            if (payload := self._git.read(commit)) is None and to_come < 1:
                return
            try:
                entry = _past_chain(name, commit, checking.stored_json(payload or b"", source, "history"))
            except InvalidDocument as error:
                self._refs.warn(f"unreadable entry in the history, passed over: {error.problems[0]}")
                entry = None
            to_come = min(entry.position if entry else to_come, _MOST_MISSING) - 1
            yield entry

    def _summary(self, entry: PastChain) -> dict[str, Any]:
        return checking.stored_json(self._git.read(entry.commit) or b"", entry.commit, "history")


def _past_chain(name: str, commit: str, summary: Mapping[str, Any]) -> PastChain:
    keys = ("state", "counts", "seconds", "ending", "ended_by", "ended_at", "position")
    rest: list[Any] = [summary.get(key) for key in keys]
    return PastChain(name, commit, summary["token"], Header.of(summary["header"]), *rest)


def _in_parts(lines: Sequence[bytes]) -> list[bytes]:
    parts: list[list[bytes]] = []
    size = _PART_BYTES
    for line in lines:
        if size + len(line) > _PART_BYTES:
            parts.append([])
            size = 0
        parts[-1].append(line)
        size += len(line) + 1
    return [b"\n".join(part) for part in parts]
