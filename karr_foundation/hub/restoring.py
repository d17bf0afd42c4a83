"""Carries out a person's decision about a remote that has gone back in time."""

import collections
import contextlib
from collections.abc import Collection, Iterator
from typing import Any, Literal, NamedTuple

from ..documents import checking
from ..errors import InvalidDocument
from ..git.reconcile import Refs
from ..git.repository import Git
from ..model.chain import EXEC_HISTORY
from . import rewinds
from .history import History
from .hub import Hub
from .layout import (
    CLEARED,
    DEFAULT_HISTORY,
    HISTORY,
    JOB_COPIES,
    JOBS,
    LAST_QUESTION,
    LAYOUT,
    LOGS,
    MACHINES,
    NOTICES,
    POOLS,
    QUESTIONS,
    header_ref,
    history_refs,
    job_ref,
)
from .removals import Removals
from .rewinds import Rewound

Kind = Literal["chain", "job", "history", "question", "pool", "machine", "log", "other"]
Action = Literal["revert", "recreate", "remove", "leave"]

_KINDS: dict[str, Kind] = {
    JOBS: "job",
    JOB_COPIES: "job",
    HISTORY: "history",
    QUESTIONS: "question",
    POOLS: "pool",
    MACHINES: "machine",
    LOGS: "log",
}
_ORDER = ("chain", *_KINDS.values(), "other")


class Restored(NamedTuple):
    """Says what a restore does about one chain, job or other thing of the hub."""

    kind: Kind
    name: str
    action: Action
    """The remote's version is replaced with this clone's (`revert`), or it has none (`recreate`), or this clone has
    none (`remove`). `leave` is for what the remote lacks because somebody has cleared or removed it there."""
    refs: list[str]


class Settled(NamedTuple):
    """Holds the evidence of a rewind, and what is put back. Both are empty if the remote has not gone back."""

    evidence: list[str]
    restored: list[Restored]


def settle(hub: Hub, *, restore: bool, dry_run: bool = False) -> Settled:
    """Keep this clone's state with `restore`, or else accept the remote's. What is kept is put back by the next `sync`.

    Unless two pulls in a row show a rewind, this is an ordinary pull. A dry run leaves the rewind unsettled.
    """
    settled = Settled([], [])

    def choose(rewind: Rewound) -> set[str]:
        nonlocal settled
        restored = _to_restore(hub, rewind) if restore else []
        settled = Settled([each.evidence for each in rewind.found], restored)
        return {ref for each in restored if each.action != "leave" for ref in each.refs}

    try:
        hub.refs.pull()
    except Rewound as rewind:
        if dry_run:
            choose(rewind)
        else:
            hub.refs.pull_keeping(choose)
    return settled


def _to_restore(hub: Hub, rewind: Rewound) -> list[Restored]:
    """Work out what must be put back as this clone has it.

    A ref that the remote lacks counts as lost, unless the remote shows that it was removed on purpose. Pools, notices
    and the question counter have no version, so ours win.
    """
    git, seen, remote = hub.repository, rewind.seen, rewind.remote
    differing = {ref for ref, _ in seen.items() ^ remote.items()}
    keep = {ref for each in rewind.found for ref in each.keep} | {*_lost_answers(git, seen, remote)}
    keep |= {ref for ref in differing if ref.startswith(POOLS) or ref in (NOTICES, LAST_QUESTION)}
    lacking: dict[tuple[Kind, str], list[str]] = {}
    for ref in seen.keys() - remote.keys():
        lacking.setdefault(_subject(ref), []).append(ref)
    lacking = {subject: refs for subject, refs in lacking.items() if _main_ref(*subject) not in remote}
    removed = {subject for subject in lacking if _was_removed(hub, *subject, rewind)}
    removed |= {("history", name) for kind, name in removed if kind == "chain"} & lacking.keys()
    left = [Restored(*subject, "leave", sorted(lacking[subject])) for subject in removed]
    keep.update(ref for subject in lacking.keys() - removed for ref in lacking[subject])
    for kind, name in set(map(_subject, keep)):
        if kind == "chain" and header_ref(name) in keep:
            keep |= {*history_refs(name), CLEARED} & differing & seen.keys()
        elif kind == "job":
            keep |= {JOB_COPIES + name} & differing
            keep |= set() if job_ref(name) in seen else {CLEARED} & differing & seen.keys()
    return sorted([*_grouped(keep, seen, remote), *left], key=lambda each: (_ORDER.index(each.kind), each.name))


def _was_removed(hub: Hub, kind: Kind, name: str, rewind: Rewound) -> bool:
    """Say whether the remote shows that it has had a chain or job which it now lacks, so that the rewind is not why.

    The list of removals says so. For what an older release has removed, the histories may.
    """
    git, history = hub.repository, History(hub.refs, rewind.remote)
    if kind == "chain" and (id := rewinds.header_at(git, rewind.seen.get(header_ref(name))).id):
        return id in Removals(git, rewind.remote).chains or any(history.find(n, id) for n in {name, EXEC_HISTORY})
    if kind == "job" and (job := rewinds.job_at(git, job_ref(name), rewind.seen)):
        last = rewinds.header_at(git, rewind.remote.get(header_ref(name)))
        chains = [last, *(entry.header for entry in history.newest_entries(name) if entry)]
        has_run = any(h.trigger in ("schedule", "manual") and (h.created or "") > job.added for h in chains)
        return has_run or Removals(git, rewind.remote).has_job(job)
    return False


def _grouped(keep: Collection[str], seen: Refs, remote: Refs) -> Iterator[Restored]:
    """Sum the refs up by the thing that they belong to."""
    groups = collections.defaultdict(list)
    for ref in sorted(keep):
        groups[_subject(ref)].append(ref)
    for (kind, name), refs in groups.items():
        signs = [main] if (main := _main_ref(kind, name)) else refs
        here, there = (any(ref in view for ref in signs) for view in (seen, remote))
        yield Restored(kind, name, "revert" if here == there else "recreate" if here else "remove", refs)


def _main_ref(kind: Kind, name: str) -> str | None:
    """Return the ref without which a chain or a job does not exist. Its other refs come and go in honest work."""
    return header_ref(name) if kind == "chain" else job_ref(name) if kind == "job" else None


def _subject(ref: str) -> tuple[Kind, str]:
    """Return the kind and the name of the thing that a ref belongs to."""
    if (chain := rewinds.chain_of(ref)) is not None:
        return "chain", chain
    folder, name, *_ = [*ref.split("/"), ""]
    kind = _KINDS.get(f"{folder}/", "other")
    return kind, ref if kind == "other" else "" if (kind, name) == ("history", DEFAULT_HISTORY) else name


def _lost_answers(git: Git, seen: Refs, remote: Refs) -> Iterator[str]:
    """Yield the refs of the questions that the remote shows as less far along than we have seen them."""
    for ref in (ref for ref in seen if ref.startswith(QUESTIONS) and seen[ref] != remote.get(ref)):
        ours, theirs = (_question(git, view.get(ref)) for view in (seen, remote))
        if any(key in ours and key not in theirs for key in ("spent", "answer_token")):
            yield ref


def _question(git: Git, commit: str | None) -> dict[str, Any]:
    with contextlib.suppress(InvalidDocument):
        return checking.stored(git.read(commit) or b"", LAYOUT.shared, "question") if commit else {}
    return {}
