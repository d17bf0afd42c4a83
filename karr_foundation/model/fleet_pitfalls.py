"""Finds what will hold up a valid plan in this fleet: steps that no worker takes, and jobs that share a lock."""

import collections
import itertools
import posixpath
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from ..documents.checking import shown, suggestion
from .environment import secrets_in
from .job import Job
from .machines import MachineRecord
from .step import Step
from .words import listed

_MOST_TOLD = 5


class _Demand(NamedTuple):
    """What a step asks of a machine. An empty `machine` stands for any."""

    labels: tuple[str, ...]
    secrets: frozenset[str]
    machine: str


class Workers:
    """The machines that are known to take steps, indexed so that a large plan is checked quickly."""

    def __init__(self, records: Iterable[MachineRecord]) -> None:
        self._records = {record.name.casefold(): record for record in records}
        self._by_label: dict[str, set[str]] = collections.defaultdict(set)
        for name, record in self._records.items():
            for label in record.labels:
                self._by_label[label.casefold()].add(name)

    def having(self, labels: Iterable[str], machine: str = "") -> list[MachineRecord]:
        """Return those with all these labels, in no order. A `machine` narrows them to the one of that name."""
        names = self._records.keys() & {machine.casefold()} if machine else set(self._records)
        for label in labels:
            names &= self._by_label.get(label.casefold(), set())
        return [self._records[name] for name in names]

    def may_meet(self, one: Sequence[str], other: Sequence[str]) -> bool:
        """Say whether steps with these labels may run on one machine. Different labels are taken for different ones."""
        ours, theirs = ({label.casefold() for label in labels} for labels in (one, other))
        return ours <= theirs or theirs <= ours or bool(self.having(ours | theirs))


def untaken(steps: Iterable[Step], workers: Workers, *, signed: bool, format: int = 1) -> list[str]:
    """Return a warning for each cause for which no known worker could ever take some of the steps."""
    demands: dict[_Demand, list[str]] = {}
    for step in steps:
        if step.state == "pending" and not (step.is_group or step.traits.awaits_plan):
            demand = _Demand(step.runs_on, frozenset(secrets_in(step.env).values()), step.machine)
            demands.setdefault(demand, []).append(step.id)
    unmet: dict[_Demand, list[_Demand]] = {}
    distrusted: list[str] = []
    too_new: list[str] = []
    for demand, ids in demands.items():
        able = [w for w in workers.having(demand.labels, demand.machine) if demand.secrets.issubset(w.secrets)]
        if not able:
            unmet.setdefault(demand._replace(machine=""), []).append(demand)
        elif not any(worker.reads_format(format) for worker in able):
            too_new += ids
        elif not signed and all(worker.trust for worker in able):
            distrusted += ids
    found = [
        f"no known worker can take {_named(id for one in alike for id in demands[one])}: {_cause(alike, workers)}"
        for alike in itertools.islice(unmet.values(), _MOST_TOLD)
    ]
    if rest := [id for alike in list(unmet.values())[_MOST_TOLD:] for one in alike for id in demands[one]]:
        found.append(f"no known worker can take {_named(rest)} either")
    if too_new:
        found.append(f"every known worker that could take {_named(too_new)} has release 0.2, and must be upgraded")
    if distrusted:
        found.append(f"every known worker that could take {_named(distrusted)} runs only signed chains; add --sign")
    return found


def of_own_job(job: Job, steps: Iterable[Step], records: Sequence[MachineRecord], *, signed: bool) -> Iterator[str]:
    """Warn of a job with `each_machine` that no worker is meant by, and of each worker that could not run it."""
    meant = [record for record in records if record.has_labels(job.each_machine)]
    if not meant:
        hint = suggestion(job.each_machine[0], sorted(label for record in records for label in record.labels))
        yield f"no known worker has the label {listed(job.each_machine)}{hint or '; it needs `work` on its machine'}"
    for label in job.each_machine:
        on_host = [
            r.name for r in meant if label.casefold() in ((host := (r.host or "").casefold()), host.partition(".")[0])
        ]
        if len(on_host) > 1:
            yield f"the host {label} has several workers, and each runs the job: {listed(on_host)}. Name one of them"
    if old := [record.name for record in meant if not record.reads_format(3)]:
        yield f"it does not run on {listed(old)} until release 0.2 is upgraded there"
    if strict := [record.name for record in meant if record.trust and not signed]:
        yield f"only signed jobs run on {listed(strict)}; add --sign"
    for secret in sorted({secret for step in steps for secret in secrets_in(step.env).values()}):
        if lacking := [record.name for record in meant if secret not in record.secrets]:
            yield f"the secret {shown(secret)} is not in the config of {listed(lacking)}"


def unverifiable(steps: Iterable[Step], workers: Sequence[MachineRecord], *, signed: bool) -> Iterator[str]:
    """Warn of signed approvals that no machine could verify, so that the steps after them would never run."""
    if ids := [step.id for step in steps if step.approvers]:
        if not signed:
            yield f"only a machine with `trust` verifies {_named(ids)}, and it runs only signed chains; add --sign"
        if workers and not any(worker.approvers for worker in workers):
            yield f"no known worker has `trust.approvers` in its config, which it needs to verify {_named(ids)}"


def _cause(alike: Sequence[_Demand], workers: Workers) -> str:
    """Say why demands that differ at most in their machine are not met."""
    labels, secrets, _ = alike[0]
    if unknown := next((label for label in labels if not workers.having([label])), None):
        known = (label for worker in workers.having(()) for label in worker.labels)
        hint = (
            "; `runs_on` expands no variable, but takes {param: NAME}"
            if "$" in unknown
            else suggestion(unknown, sorted(known))
        )
        return f"none has the label {shown(unknown)}{hint or '; `machine list` shows their labels'}"
    if not workers.having(labels):
        return f"none has all of the labels {listed(labels)}"
    meant = [worker for one in alike for worker in workers.having(labels, one.machine)]
    if not meant:
        return f"{listed(one.machine for one in alike)} must have the labels {listed(labels)}"
    names = listed(sorted({worker.name for worker in meant}))
    known_secrets = sorted({secret for worker in meant for secret in worker.secrets})
    if missing := sorted(secrets.difference(known_secrets)):
        return f"the secret {shown(missing[0])} is not in the config of {names}{suggestion(missing[0], known_secrets)}"
    return f"none of {names} has all of the secrets {listed(sorted(secrets))}"


def without_directory(
    steps: Iterable[Step], why_missing: Callable[[str], str | None], is_only_for_us: Callable[[Step], bool]
) -> list[str]:
    """Return a warning for each `repo` that this machine lacks, though only it could take a step that names it.

    A step with needs is left out, since one of those may make its directory.
    """
    by_repo: dict[str, list[str]] = {}
    for step in steps:
        is_first = step.state == "pending" and step.traits.runs_command and not step.needs
        if is_first and step.repo != "." and is_only_for_us(step):
            by_repo.setdefault(step.repo, []).append(step.id)
    missing = ((ids, why) for repo, ids in by_repo.items() if (why := why_missing(repo)))
    return [
        f"no other known machine can take {_named(ids)}, and {why}"
        for ids, why in itertools.islice(missing, _MOST_TOLD)
    ]


def _named(ids: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(ids))
    return f"step{'s' * (len(distinct) > 1)} {listed(distinct, 3)}"


class _LockUse(NamedTuple):
    """How a shell step takes the lock of its directory, as `execution/kinds/commands.py` has it."""

    directory: str
    labels: tuple[str, ...]
    exclusive: bool
    is_stated: bool
    """Whether the document gives `lock`, so that its author has thought about it."""


def lock_rivalries(
    steps: Iterable[Step], others: Iterable[Job], steps_of: Callable[[Job], Iterable[Step]], workers: Workers
) -> Iterator[str]:
    """Warn of each directory whose lock would keep a job's steps and those of other jobs apart, though nobody asked.

    Expanding a job is slow, so `steps_of` is called only for those that may be rivals, and until a few are found.
    """
    ours = _lock_uses(steps)
    words = {posixpath.basename(directory) for directory in ours}
    rivals: dict[str, list[str]] = {}
    for job in (job for job in others if _may_name(job.document, words, ours.get(".", ()))):
        for directory, theirs in _lock_uses(steps_of(job)).items():
            if any(_clash(one, other, workers) for one in ours.get(directory, ()) for other in theirs):
                rivals.setdefault(directory, []).append(job.name)
        if len({name for names in rivals.values() for name in names}) >= _MOST_TOLD:
            break
    for directory, names in itertools.islice(rivals.items(), _MOST_TOLD):
        yield (
            f"on one machine, this job and {listed(names)} would wait for each other, since a step with `repo: "
            f"{directory}` locks that directory. Give the steps of each `lock: shared`, or `lock: exclusive` if you "
            "mean it"
        )


def _may_name(document: str, words: Iterable[str], in_hub: Iterable[_LockUse]) -> bool:
    """Say whether a document may clash with steps in directories of these names. Without `repo` it shares the hub."""
    return any(use.exclusive for use in in_hub) or ("repo" in document and any(word in document for word in words))


def _lock_uses(steps: Iterable[Step]) -> dict[str, set[_LockUse]]:
    uses: dict[str, set[_LockUse]] = {}
    for step in steps:
        if step.traits.is_plain and not (step.worktree or step.in_source):
            use = _LockUse(posixpath.normpath(step.repo), step.runs_on, step.lock != "shared", "lock" in step.fields)
            uses.setdefault(use.directory, set()).add(use)
    return uses


def _clash(one: _LockUse, other: _LockUse, workers: Workers) -> bool:
    exclusive = [use for use in (one, other) if use.exclusive]
    is_meant = any(use.is_stated for use in exclusive)
    return bool(exclusive) and not is_meant and workers.may_meet(one.labels, other.labels)
