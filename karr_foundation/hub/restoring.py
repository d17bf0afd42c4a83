"""Carries out a person's decision about a remote that has gone back in time."""

import collections
import contextlib
import functools
import time
from collections.abc import Collection, Iterator, Mapping
from typing import Any, Literal, NamedTuple

from ..documents import checking
from ..documents.writer import dump_json
from ..errors import InvalidDocument
from ..git.reconcile import Refs
from ..git.repository import Git
from ..model import stamps
from ..model.chain import EXEC_HISTORY, Header
from ..model.job import Job
from ..model.last_syncs import LastSyncs
from ..model.machines import MachineRecord
from ..model.record import replace
from . import lost_changes, notices, queue_notices, rewinds
from .commit import NextChain, commit
from .history import History
from .hub import Hub
from .later_work import LaterWork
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
    SETS,
    header_ref,
    history_refs,
    job_ref,
    read_machine,
)
from .lost_changes import Verdict
from .machines import record_writes
from .removals import Removals
from .rewinds import Rewound

Kind = Literal["chain", "job", "history", "question", "pool", "machine", "log", "other"]
Action = Literal["revert", "merge", "recreate", "remove", "leave"]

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
    none (`remove`). `merge` writes a version with changes from both. `leave` is for what somebody has changed, cleared
    or removed there."""
    refs: list[str]


class Settled(NamedTuple):
    """Holds the evidence of a rewind, and what is put back. Both are empty if the remote has not gone back."""

    evidence: list[str]
    restored: list[Restored]


class _Plan(NamedTuple):
    """Holds all that a restore is to do."""

    restored: list[Restored]
    keep: set[str]
    """These refs stay as this clone has them."""
    merged: list[Job | MachineRecord]
    pauses: Mapping[str, str | None]
    """For each job whose chain would be left with another pause than the job's, who has paused the job."""
    lists: Mapping[str, bytes] = {}
    """The notices, the last syncs, pools and steps, by ref, where the remote has changes to add to ours."""
    last_chains: Mapping[str, Header] = {}
    """The chain of each merged job as this clone had it, which a newer one on the remote may have displaced."""


def settle(hub: Hub, *, restore: bool, dry_run: bool = False) -> Settled:
    """Keep this clone's state with `restore`, or else accept the remote's. What is kept is put back by the next `sync`.

    Unless two pulls in a row show a rewind, this is an ordinary pull. A dry run leaves the rewind unsettled.
    """
    evidence, plan = [], _Plan([], set(), [], {})

    def choose(rewind: Rewound) -> set[str]:
        nonlocal evidence, plan
        evidence, plan = [each.evidence for each in rewind.found], _to_restore(hub, rewind) if restore else plan
        return plan.keep

    with hub.refs.suspecting_a_rewind():
        try:
            hub.refs.pull()
        except Rewound as rewind:
            if dry_run:
                choose(rewind)
            else:
                with hub.alone():
                    hub.refs.pull_keeping(choose)
                    _write_merged(hub, plan)
    return Settled(evidence, plan.restored)


def _write_merged(hub: Hub, plan: _Plan) -> None:
    """Write the versions that neither side has. A chain's new pause is published at once, with all the rest."""
    if plan.lists:
        hub.refs.record(plan.lists)
    for merged in plan.merged:
        if isinstance(merged, Job):
            hub.jobs.record(merged)
        else:
            hub.refs.record(record_writes(merged))
    for name, header in plan.last_chains.items():
        queue_notices.tell_if_erased(hub, name, header)

    def pause(name: str, who: str | None) -> None:
        if (chain := hub.chain(name)).header and not chain.fault:
            commit(hub, chain, NextChain(replace(chain.header, paused=who)))

    for name, who in plan.pauses.items():
        hub.decide(functools.partial(pause, name, who), pull=False)


def _to_restore(hub: Hub, rewind: Rewound) -> _Plan:
    """Work out what must be put back as this clone has it.

    A ref that the remote lacks counts as lost, unless the remote shows that it was removed on purpose. Pools have no
    version, so ours win, but for what has happened in them since the rewind.
    """
    git, seen, remote = hub.repository, rewind.seen, rewind.remote
    differing = {ref for ref, _ in seen.items() ^ remote.items()}
    keep = {ref for each in rewind.found for ref in each.keep} | {*_lost_answers(git, seen, remote)}
    keep.update(_lost_decisions(git, differing, rewind))
    keep |= {ref for ref in differing if ref.startswith(POOLS)}
    our_last, their_last = (int(_document(git, v.get(LAST_QUESTION), "meta").get("last", 0)) for v in (seen, remote))
    keep |= {LAST_QUESTION} if our_last > their_last else set()
    keep |= {NOTICES, SETS} & differing & seen.keys()
    verdicts = {ref: verdict for ref in sorted(differing) if (verdict := _verdict(git, ref, rewind))}
    keep |= {ref for ref, verdict in verdicts.items() if verdict.action != "leave"}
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
    left += [Restored(*_subject(ref), "leave", [ref]) for ref in verdicts.keys() - keep]
    merged = {ref: verdict.merged for ref, verdict in verdicts.items() if verdict.merged}
    pauses = dict(_pauses_for_chains(git, rewind, keep, merged))
    lists = _merged_lists(git, seen, remote) | LaterWork(hub.refs, rewind).writes(keep)
    rewritten = {*merged, *lists, *map(header_ref, pauses)}
    restored = [
        each._replace(action="merge") if rewritten.intersection(each.refs) else each
        for each in _grouped(keep | rewritten, seen, remote)
    ]
    restored = sorted([*restored, *left], key=lambda each: (_ORDER.index(each.kind), each.name))
    jobs = (each.name for each in merged.values() if isinstance(each, Job))
    last_chains = {name: rewinds.header_at(git, seen.get(header_ref(name))) for name in jobs}
    return _Plan(restored, keep, list(merged.values()), pauses, lists, last_chains)


def _merged_lists(git: Git, seen: Refs, remote: Refs) -> dict[str, bytes]:
    """Return the writes that keep the notices and the syncs that the remote has got since the rewind, beside ours."""
    our_syncs, their_syncs = (LastSyncs.of(_document(git, view.get(SETS), "meta")) for view in (seen, remote))
    syncs = lost_changes.of_syncs(our_syncs, their_syncs, stamps.token())
    ours, theirs = (_document(git, view.get(NOTICES), "meta").get("notices", {}) for view in (seen, remote))
    writes = {SETS: dump_json(syncs.fields) if syncs else None, NOTICES: notices.merged(ours, theirs)}
    return {ref: payload for ref, payload in writes.items() if payload and ref in seen}


def _verdict(git: Git, ref: str, rewind: Rewound) -> Verdict | None:
    """Judge a ref in which both sides have a readable job or machine's record. Any other ref gives None."""
    seen, remote = rewind.seen, rewind.remote
    if ref not in seen or ref not in remote or not ref.startswith((JOBS, MACHINES)):
        return None
    if ref.startswith(MACHINES):
        with contextlib.suppress(InvalidDocument):
            mine, other = (read_machine(git.read(v[ref]) or b"", ref.removeprefix(MACHINES)) for v in (seen, remote))
            return lost_changes.of_machine(mine, other, time.time(), seems_older=_seems_older(git, ref, rewind))
        return None
    ours, theirs = (rewinds.job_at(git, ref, view) for view in (seen, remote))
    if not (ours and theirs) or Removals(git, remote).has_job(ours):
        return None
    if ours.added != theirs.added and Removals(git, seen).has_job(theirs):
        return Verdict("revert")
    return lost_changes.of_job(ours, theirs, stamps.token(), seems_older=_seems_older(git, ref, rewind))


def _seems_older(git: Git, ref: str, rewind: Rewound) -> bool:
    """Say whether the remote's version of a ref was written before ours, by their writers' clocks."""
    ours, theirs = rewind.seen[ref], rewind.remote[ref]
    times = git.commit_times([ours, theirs])
    return len(times) == 2 and times[theirs] < times[ours]


def _pauses_for_chains(
    git: Git, rewind: Rewound, keep: Collection[str], merged: Mapping[str, Job | MachineRecord]
) -> Iterator[tuple[str, str | None]]:
    """Yield the name and pause of each job whose pause the two sides differ on, if its chain would not follow it."""
    seen, remote = rewind.seen, rewind.remote
    for ref in sorted(ref for ref in seen if ref.startswith(JOBS) and seen[ref] != remote.get(ref)):
        ours, theirs = (rewinds.job_at(git, ref, view) for view in (seen, remote))
        if ours and theirs and ours.paused != theirs.paused:
            who, header = merged.get(ref, ours if ref in keep else theirs).paused, header_ref(ours.name)
            chain = rewinds.header_at(git, (seen if header in keep else remote).get(header))
            if (ref in keep or header in keep) and chain and (chain.paused is None) != (who is None):
                yield ours.name, who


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


def _lost_decisions(git: Git, refs: Collection[str], rewind: Rewound) -> Iterator[str]:
    """Yield those of the refs whose step the remote shows as it was before a decision that took no attempt."""
    for ref in (ref for ref in refs if "/step/" in ref and rewinds.chain_of(ref) is not None):
        ours, theirs = (rewinds.step_at(git, ref, view) for view in (rewind.seen, rewind.remote))
        if ours and theirs and lost_changes.has_lost_a_decision(ours, theirs):
            yield ref


def _lost_answers(git: Git, seen: Refs, remote: Refs) -> Iterator[str]:
    """Yield the refs of the questions that the remote shows as less far along than we have seen them."""
    for ref in (ref for ref in seen if ref.startswith(QUESTIONS) and seen[ref] != remote.get(ref)):
        ours, theirs = (_document(git, view.get(ref), "question") for view in (seen, remote))
        if any(key in ours and key not in theirs for key in ("spent", "answer_token")):
            yield ref


def _document(git: Git, commit: str | None, described: str) -> dict[str, Any]:
    with contextlib.suppress(InvalidDocument):
        return checking.stored(git.read(commit) or b"", LAYOUT.shared, described) if commit else {}
    return {}
