"""Notices a remote that has gone back to an earlier state of the hub, on which finished steps would run again."""

import contextlib
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

from ..documents import checking
from ..errors import InvalidDocument, KarrError
from ..git.reconcile import Refs
from ..git.repository import Git
from ..local import state
from ..model.chain import Header
from ..model.step import Step
from .history import History
from .layout import (
    CLEARED,
    DEFAULT_CHAIN,
    JOBS,
    LAST_QUESTION,
    LAYOUT,
    NOTICES,
    POOLS,
    QUESTIONS,
    history_refs,
    read_header,
    read_job,
    read_step,
)

_CHAIN_REF = re.compile(r"(chain/|chains/[A-Za-z0-9][A-Za-z0-9_-]{0,199}/)(meta|step/.+)")
_RETIRED = "retired.json"
_MOST_RETIRED = 5000


class Rewind(NamedTuple):
    """One chain that the remote shows in an earlier state than this clone has seen."""

    evidence: str
    keep: Collection[str]
    """These refs of the chain must be put back as this clone has them."""


def find(history: History, git: Git, seen: Refs, remote: Refs) -> list[Rewind]:
    """Compare the remote's refs with those that it had when this clone last looked."""
    changed: dict[str, list[str]] = {}
    for name in sorted({name for name, _ in seen.items() ^ remote.items()}):
        if match := _CHAIN_REF.fullmatch(name):
            changed.setdefault(match[1], []).append(name)
    found = []
    for prefix, names in changed.items():
        ours, theirs = (
            _header(git, r.get(prefix + "meta") if prefix + "meta" in names else None) for r in (seen, remote)
        )
        if why := _why_older(history, git, _name_of(prefix), ours, theirs):
            found.append(Rewind(why, [*names, *_changed_history(prefix, seen, remote)]))
        elif ours.id == theirs.id and (behind := _steps_behind(git, names, seen, remote)):
            found.append(Rewind(next(iter(behind.values())), list(behind)))
    jobs = (name for name in seen.keys() & remote.keys() if name.startswith(JOBS) and seen[name] != remote[name])
    return found + [
        Rewind(f"the job {name[len(JOBS) :]} has forgotten a time", [name])
        for name in sorted(jobs)
        if _job_went_back(git, name, seen, remote)
    ]


def to_restore(git: Git, found: Iterable[Rewind], seen: Refs, remote: Refs) -> set[str]:
    """Return the refs that must be put back as this clone has them, once the remote is known to have gone back.

    A ref that the remote lacks then counts as lost. Pools, notices and the question counter have no version: ours win.
    """
    keep = {name for rewind in found for name in rewind.keep} | {*_lost_answers(git, seen, remote)}
    for name in seen.keys() - remote.keys():
        if not (chain := _CHAIN_REF.fullmatch(name)) or chain[1] + "meta" not in remote:
            keep.add(name)
    unordered = (
        name for name in seen.keys() | remote.keys() if name.startswith(POOLS) or name in (NOTICES, LAST_QUESTION)
    )
    return keep | {name for name in unordered if seen.get(name) != remote.get(name)}


def _job_went_back(git: Git, ref: str, seen: Refs, remote: Refs) -> bool:
    with contextlib.suppress(KarrError):
        ours, theirs = (read_job(git.read(refs[ref]) or b"", ref[len(JOBS) :]) for refs in (seen, remote))
        # A due time that was passed over may be reopened after a fast clock, so it is no evidence of a rewind.
        settled = {last for _, last in ours.handled} - {passed["last"] for passed in ours.passed_over}
        return ours.added == theirs.added and not all(map(theirs.has_handled, settled))
    return False


def _changed_history(prefix: str, seen: Refs, remote: Refs) -> list[str]:
    """Return the refs of the history that has gone back along with a chain."""
    return [ref for ref in (*history_refs(_name_of(prefix)), CLEARED) if ref in seen and seen[ref] != remote.get(ref)]


def _name_of(prefix: str) -> str:
    return "" if prefix == DEFAULT_CHAIN else prefix.split("/")[1]


def retire(git: Git, headers: Iterable[tuple[str | None, str | None]]) -> None:
    """Remember the chains that have been replaced or cleared, given each header's old and new commit.

    A chain that a person has allowed to come back is taken off the list.
    """
    ids = [(_chain_id(git, old), _chain_id(git, new)) for old, new in headers]
    if changed := [(old, new) for old, new in ids if old != new]:
        with contextlib.suppress(OSError), state.editing(git.state_directory / _RETIRED) as content:
            present = [new for _, new in changed]
            gone = [*_retired(content), *(old for old, _ in changed if old)]
            content["chains"] = [id for id in gone if id not in present][-_MOST_RETIRED:]


def _lost_answers(git: Git, seen: Refs, remote: Refs) -> Iterator[str]:
    """Yield the refs of the questions that the remote lacks, or shows as less far along than we have seen them."""
    for name in (name for name in seen if name.startswith(QUESTIONS) and seen[name] != remote.get(name)):
        ours, theirs = (_question(git, refs.get(name)) for refs in (seen, remote))
        if name not in remote or any(key in ours and key not in theirs for key in ("spent", "answer_token")):
            yield name


def went_back(seen: Step, now: Step) -> bool:
    """Say whether `now` is an earlier state of the step than `seen`. A retry or a new plan is never that."""
    if now.chain != seen.chain or (now.revision or 0) > (seen.revision or 0):
        return False
    if (now.revision or 0) < (seen.revision or 0):
        return True
    if (seen.state == "running" or seen.result.lost) and now.attempts == seen.attempts - 1:
        # A claim whose command never started is not counted in `attempts`, even if it was declared lost. That is no
        # rewind: the step then has a token, and a new result that shows no command.
        has_new_result = now.result != seen.result and not (now.result.lost or now.ran_command)
        return not (now.token and now.state != "running" and has_new_result)
    if now.attempts != seen.attempts:
        return now.attempts < seen.attempts
    return now.state == "running" and now.token == seen.token and seen.state not in ("pending", "running")


def _why_older(history: History, git: Git, name: str, ours: Header, theirs: Header) -> str | None:
    """Return the evidence that the remote's header is older than ours, or None."""
    if not theirs.id:
        return None
    if theirs.id != ours.id:
        # This clone may know that chain only from the history. Search there only if it is no newer than ours.
        past = history.all_entries(name) if (theirs.created or "") <= (ours.created or "~") else ()
        is_back = theirs.id in _retired(state.read(git.state_directory / _RETIRED))
        is_back = is_back or any(entry.header.id == theirs.id for entry in past)
        return f"the chain {theirs.id} is back, although it was replaced or cleared" if is_back else None
    if ours.folded and not theirs.folded and theirs.revision <= ours.revision:
        return f"the chain {ours.id} was done, and is under way again"
    return f"the chain {ours.id} has forgotten a change" if theirs.revision < ours.revision else None


def _steps_behind(git: Git, names: Iterable[str], seen: Refs, remote: Refs) -> dict[str, str]:
    """Return the refs of the steps that have gone back, each with a message that says how."""
    behind = {}
    for name in (name for name in names if "/step/" in name):
        ours = _step(git, name, seen)
        theirs = _step(git, name, remote) if ours and (ours.attempts or ours.revision) else None
        if ours and theirs and went_back(ours, theirs):
            behind[name] = f"step {ours.id} of chain {ours.chain} was {ours.state}, and is {theirs.state} again"
    return behind


def _retired(content: dict[str, object]) -> list[object]:
    chains = content.get("chains")
    return chains if isinstance(chains, list) else []


def _step(git: Git, name: str, refs: Refs) -> Step | None:
    with contextlib.suppress(InvalidDocument):
        return read_step(git.read(refs[name]) or b"", name) if name in refs else None
    return None


def _chain_id(git: Git, commit: str | None) -> str | None:
    return _header(git, commit).id


def _header(git: Git, commit: str | None) -> Header:
    with contextlib.suppress(InvalidDocument):
        return read_header(git.read(commit) or b"", "") if commit else Header()
    return Header()


def _question(git: Git, commit: str | None) -> dict[str, Any]:
    with contextlib.suppress(InvalidDocument):
        return checking.stored(git.read(commit) or b"", LAYOUT.shared, "question") if commit else {}
    return {}
