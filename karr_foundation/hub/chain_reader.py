"""Turns the refs of one chain into snapshots, parsing only what has changed since the last one."""

import collections
import itertools
from collections.abc import Mapping

from ..errors import InvalidDocument
from ..git.namespace import Namespace
from ..model.chain import Chain, Header, half_applied
from ..model.progress import Progress
from ..model.shared_map import SharedMap
from ..model.step import Step
from ..recent import Recent
from .folder import Folder
from .layout import LAYOUT, header_ref, read_header, read_step, step_ref

_plan_versions = itertools.count(1)


class ChainReader:
    """Reads one chain. `Hub` keeps a reader for each chain that has refs. The snapshots are immutable."""

    def __init__(self, name: str, refs: Namespace, folder: Folder, drafts: Recent[tuple[str, bytes], Step]) -> None:
        """`drafts` holds steps that this process has just written, by ref and payload; they need no parsing."""
        self.folder = folder
        self._refs = refs
        self._drafts = drafts
        self._header_ref = header_ref(name)
        self._step_prefix = step_ref(name, "")
        self._header_fault: str | None = None
        self._stored: SharedMap[Step] = SharedMap({})
        self._members: SharedMap[Step] = SharedMap({})
        self._revisions: collections.Counter[int] = collections.Counter()
        self._chain = Chain(name, Header(), self._members, {}, Progress.of({}))

    def snapshot(self) -> Chain:
        self._follow()
        return self._chain

    def stored_steps(self) -> Mapping[str, Step]:
        """Return every readable step ref, whichever chain it was planned for."""
        self._follow()
        return self._stored

    def _follow(self) -> None:
        """Make a new snapshot if any of the chain's refs has changed."""
        if not (names := self.folder.changes):
            return
        payloads, before = self._refs.read_many(sorted(names)), self._chain
        self.folder.mark_read()
        header = self._read_header(payloads.get(self._header_ref)) if self._header_ref in names else before.header
        changed: dict[str, Step | None] = {}
        broken = dict(before.broken)
        for name in sorted(name for name in names if name.startswith(self._step_prefix)):
            step_id = name.removeprefix(self._step_prefix)
            changed[step_id], why_broken = self._read_step(name, payloads.get(name))
            broken.pop(step_id, None)
            if why_broken:
                broken[step_id] = why_broken
        self._stored = self._stored.changed(changed)
        advanced = {step.id: step for step in changed.values() if step and self._has_same_plan(step)}
        is_same_chain = header.id == before.id and bool(header.folded) == bool(before.header.folded)
        if is_same_chain and len(advanced) == len(changed):
            progress, version = self._advance(advanced), before.plan_version
        else:
            progress, version = self._rebuild(header), next(_plan_versions)
        fault, expects_steps = self._header_fault, bool(header) and not header.folded
        if expects_steps and (why := half_applied(header, len(self._members), len(broken), self._revisions)):
            fault = f"the chain is incomplete: {why}"
        self._chain = Chain(before.name, header, self._members, broken, progress, fault, version)

    def _has_same_plan(self, step: Step) -> bool:
        before = self._members.get(step.id)
        return before is not None and before.chain == step.chain and before.plan == step.plan

    def _advance(self, steps: Mapping[str, Step]) -> Progress:
        """Take in steps of which only runtime fields have changed."""
        for step in steps.values():
            self._revisions[self._members[step.id].revision or 0] -= 1
            self._revisions[step.revision or 0] += 1
        self._revisions = +self._revisions  # This drops the revisions that no step is at any more.
        self._members = self._members.changed(steps)
        return self._chain.progress.after(self._members, steps)

    def _rebuild(self, header: Header) -> Progress:
        """Work out anew which of the stored steps belong to the header's chain."""
        members = {
            step.id: step
            for step in self._stored.values()
            if header.id and step.chain == header.id and not header.folded
        }
        self._members = SharedMap(members)
        self._revisions = collections.Counter(step.revision or 0 for step in members.values())
        return Progress.of(members)

    def _read_header(self, payload: bytes | None) -> Header:
        self._header_fault = None
        try:
            if payload is not None:
                return read_header(payload, self._header_ref)
        except InvalidDocument as error:
            self._header_fault = f"unreadable header: {error.problems[0]}"
        return Header()

    def _read_step(self, name: str, payload: bytes | None) -> tuple[Step | None, str | None]:
        """Return the step in a ref, and why it counts as unreadable if it does."""
        if payload is None:
            return None, None
        try:
            step = self._drafts.get((name, payload)) or read_step(payload, name)
        except InvalidDocument as error:
            return None, f"unreadable step: {error.problems[0]}"
        return step, f"unreadable step: {LAYOUT.shared}{name}: 'chain' is missing" if step.chain is None else None
