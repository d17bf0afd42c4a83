"""The refs of one chain, read once and then followed as they change."""

import collections
from collections.abc import Iterable, Mapping
from typing import Any

from ..documents import checking
from ..documents.writer import dump
from ..errors import InvalidDocument
from ..git.namespace import Namespace
from ..model.chain import Chain, half_applied
from ..model.progress import Progress
from ..model.step import Step
from .refs import LAYOUT, read_step


class StoredChain:
    def __init__(self, refs: Namespace, prefix: str, name: str) -> None:
        self.name = name
        self.header_ref = prefix + "meta"
        self.step_prefix = prefix + "step/"
        self.plan_version = 0
        """Rises whenever anything but a runtime field of a step changes."""
        self._refs = refs
        self._changed = refs.watch(prefix)
        self._header: Mapping[str, Any] = {}
        self._header_fault: str | None = None
        self._stored: dict[str, Step] = {}
        self._members: dict[str, Step] = {}
        self._broken: dict[str, str] = {}
        self._revisions: collections.Counter[int] = collections.Counter()
        self._drafts: dict[str, tuple[bytes, Step]] = {}
        self._progress = Progress(self._members)

    def view(self) -> Chain:
        """The chain as it stands. Its mappings are shared, and good until the refs next change."""
        self._follow()
        fault = self._header_fault
        if self._header and (why := half_applied(self._header, len(self._members), len(self._broken), self._revisions)):
            fault = f"the chain is incomplete: {why}"
        return Chain(self.name, self._header, self._members, self._broken, self._progress, fault)

    def stored(self) -> Mapping[str, Step]:
        """Every readable step ref, whichever chain it was planned for."""
        self._follow()
        return self._stored

    def step_ref(self, step_id: str) -> str:
        return self.step_prefix + step_id

    def drafts(self, steps: Iterable[Step]) -> dict[str, bytes]:
        """The writes that store these steps. They are remembered, and so need no parsing when they land."""
        writes = {}
        for step in steps:
            name = self.step_ref(step.id)
            writes[name] = payload = dump(step.fields)
            self._drafts[name] = payload, step
        return writes

    def _follow(self) -> None:
        if not self._changed:
            return
        names = sorted(self._changed)
        payloads = self._refs.read_many(names)
        self._changed.clear()
        rebuild = self.header_ref in names and self._read_header(payloads.get(self.header_ref))
        for name in names:
            if name.startswith(self.step_prefix):
                step_id = name[len(self.step_prefix) :]
                self._read_step(step_id, name, payloads.get(name))
                rebuild = rebuild or not self._advance(step_id)
        if rebuild:
            self.plan_version += 1
            chain_id = self._header.get("id")
            self._members = {s.id: s for s in self._stored.values() if chain_id and s.get("chain") == chain_id}
            self._revisions = collections.Counter(step.get("revision", 0) for step in self._members.values())
            self._progress = Progress(self._members)

    def _read_header(self, payload: bytes | None) -> bool:
        """Returns whether it is another chain's."""
        before, self._header, self._header_fault = self._header.get("id"), {}, None
        if payload is not None:
            try:
                self._header = checking.stored(payload, LAYOUT.shared + self.header_ref, "header")
            except InvalidDocument as error:
                self._header_fault = f"unreadable header: {error.problems[0]}"
        return self._header.get("id") != before

    def _read_step(self, step_id: str, name: str, payload: bytes | None) -> None:
        self._stored.pop(step_id, None)
        self._broken.pop(step_id, None)
        draft = self._drafts.pop(name, None)
        if payload is None:
            return
        try:
            self._stored[step_id] = step = draft[1] if draft and draft[0] == payload else read_step(payload, name)
            if "chain" not in step.fields:
                self._broken[step_id] = f"unreadable step: {LAYOUT.shared}{name}: 'chain' is missing"
        except InvalidDocument as error:
            self._broken[step_id] = f"unreadable step: {error.problems[0]}"

    def _advance(self, step_id: str) -> bool:
        """Follow a change of runtime fields. False if more than that has changed."""
        before, after = self._members.get(step_id), self._stored.get(step_id)
        if not before or not after or before.get("chain") != after.get("chain") or before.plan != after.plan:
            return False
        self._members[step_id] = after
        self._revisions[before.get("revision", 0)] -= 1
        self._revisions[after.get("revision", 0)] += 1
        return self._progress.advance(step_id)
