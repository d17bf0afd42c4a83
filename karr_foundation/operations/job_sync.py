"""Stores the jobs of a committed folder, with the whole folder as their source, in one push."""

import contextlib
import os
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..errors import KarrError
from ..git.committed_folder import CommittedFolder
from ..hub import sources
from ..machine.trust import Signer
from ..model import job_sets
from ..model.audit_entry import AuditEntry
from ..model.job import Job, signed_text
from ..model.job_changes import JobChange, diff
from ..model.job_sets import Selection
from ..model.planning import job_checks
from ..model.record import replace
from ..model.source import Files, Source
from ..model.words import listed
from . import job_changes, prospects
from .actor import Actor
from .job_changes import JobUpdate

_TRIES = 10
_LONGEST_SET_NAME = 200


class SyncOptions(NamedTuple):
    revision: str = "HEAD"
    set_name: str | None = None
    """By default a set is named after the folder's path in its repository."""
    prune: bool = False
    force: bool = False
    signer: Signer | None = None


class Synced(NamedTuple):
    """Says what a sync has done, or what a dry run would do."""

    set_name: str
    source: Source
    changes: Sequence[JobChange]
    left: Sequence[str]
    """The jobs that have left the folder, and are still in the hub."""
    diff: str
    is_written: bool

    def plain(self) -> dict[str, Any]:
        """Return the result as `--json` and the library give it."""
        jobs = [{"name": one.name, "change": one.kind} for one in self.changes]
        about = {"set": self.set_name, **self.source.fields, "written": self.is_written}
        return {**about, "jobs": jobs, "left": list(self.left), "diff": self.diff}


def sync(actor: Actor, directory: str, options: SyncOptions) -> Synced:
    """Bring a set of jobs to a commit. Any fault in the folder raises before anything in the hub has changed."""
    actor.begin("job sync", recover=False)  # A step may call this, and recovering could end its own command.
    work = _Sync(actor, directory, options)
    for _ in range(_TRIES):
        if synced := work.attempt():
            return synced
    raise KarrError(f"others have changed the jobs of the set {work.name} {_TRIES} times meanwhile; nothing was stored")


class _Sync:
    """Holds a folder that has passed its checks. Only the push itself is made under the hub's lock."""

    def __init__(self, actor: Actor, directory: str, options: SyncOptions) -> None:
        self._actor, self._hub, self._options = actor, actor.hub, options
        self._folder = folder = CommittedFolder(directory, options.revision)
        self._shown_as = shown_as = os.path.normpath(directory)
        self.name = folder.path if options.set_name is None else options.set_name
        if not (self.name.strip() and self.name.isprintable() and len(self.name) <= _LONGEST_SET_NAME):
            raise KarrError(f"a set needs a name of 1 to {_LONGEST_SET_NAME} printable characters; give one with --set")
        if paths := folder.uncommitted():
            actor.warn(f"only commit {folder.commit[:12]} is read, and not the uncommitted changes to {listed(paths)}")
        self._files = sources.read_folder(folder.launcher, folder.tree, shown_as)
        if not self._files:
            raise KarrError(f"{shown_as}: commit {folder.commit[:12]} has no file there")
        self._prepared = self._hub.sources.prepare(self._files)
        self._source = Source(tree=self._prepared.tree, commit=folder.commit)
        self._checked, warnings = job_checks.jobs_in_folder(self._files, shown_as, time.time(), self._source)
        self._jobs = [replace(one.job, set_name=self.name) for one in self._checked]
        for warning in warnings:
            actor.warn(warning)

    def attempt(self) -> Synced | None:
        """Pull, decide and publish. Returns None if somebody has changed the set or its jobs in between."""
        actor, hub, options = self._actor, self._hub, self._options
        hub.pull()
        basis, last = self._basis(), hub.sources.sets().get(self.name)
        stored = {job.name: job for job in hub.jobs.all()}
        chosen = job_sets.select(self.name, self._jobs, stored, self._wants_signing)
        self._check(last, chosen)
        jobs, removed, old_files = chosen.to_store, chosen.left if options.prune else [], self._files_of(last)
        lacks_tree = bool(self._jobs) and not hub.sources.is_intact(self._source.tree)
        has_news = bool(jobs or removed or lacks_tree or last != self._source)
        if options.signer and jobs and not actor.dry_run:
            jobs = job_changes.signed(hub, jobs, options.signer)
        elif options.signer:
            jobs = [replace(job, signature="") for job in jobs]
        is_written = has_news and not actor.dry_run
        update: JobUpdate

        def write() -> bool:
            nonlocal update
            if self._basis() != basis:
                return False
            update = JobUpdate(actor, jobs, removed)
            is_new = lacks_tree or bool(self._jobs and not hub.sources.has(self._source.tree))
            along = hub.sources.syncing(self.name, self._source, self._prepared if is_new else None)
            update.publish(f"the sync of the set {self.name}", along, [job.name for job in chosen.unchanged])
            return True

        if is_written:
            with actor.audited(lambda: [self._entry(one) for one in update.changes if one.kind != "same"]):
                if not hub.decide(write, pull=False):
                    return None
        else:
            update = JobUpdate(actor, jobs, removed)
        self._warn(update)
        changes = [*update.changes, *(JobChange(job.name, job, job) for job in chosen.unchanged)]
        left = [] if options.prune else chosen.left
        described = self._diff(update.changes, old_files)
        changes.sort(key=lambda change: change.name)
        return Synced(self.name, self._source, changes, left, described, is_written)

    def _wants_signing(self, job: Job) -> bool:
        """Say whether this sync signs, and a stored job lacks a valid signature by its key."""
        if (signer := self._options.signer) is None:
            return False
        text = signed_text(job.name, job.document, job.sequence, job.source)
        return not (job.signature and signer.has_signed(text, job.signature))

    def _basis(self) -> object:
        """Return all that the decision rests on. The starts of jobs are not part of it."""
        names = {job.name for job in self._jobs}
        jobs = (job for job in self._hub.jobs.all() if job.name in names or job.set_name == self.name)
        return self._hub.sources.sets().get(self.name), [(job.name, job.definition, job.set_name) for job in jobs]

    def _check(self, last: Source | None, chosen: Selection) -> None:
        """Refuse to go back or sideways in history, take another set's jobs, or drop signatures; or warn if forced."""
        if not (self._jobs or last):
            raise KarrError(f"{self._shown_as}: commit {self._folder.commit[:12]} has no job in a *.yml file there")
        # If the set's record is damaged, its jobs still know their commits.
        known = [last] if last else [job.source for job in self._hub.jobs.all() if job.set_name == self.name]
        commits = {source.commit for source in known if source} - {self._source.commit}
        objections = [self._why_not_after(commit) for commit in sorted(commits)]
        if chosen.foreign:
            theirs = listed(f"{job.name} (set {job.set_name})" for job in chosen.foreign)
            objections.append(f"these jobs belong to another set than {self.name}: {theirs}")
        objections.append(self._why_not_unsigned(chosen.to_store))
        for why in filter(None, objections):
            if not self._options.force:
                raise KarrError(f"{why}. Nothing was changed; --force goes ahead all the same")
            self._actor.warn(f"overruled by --force: {why}")

    def _why_not_unsigned(self, to_store: Sequence[Job]) -> str | None:
        """Object to taking signatures away in a fleet that asks for them, since those jobs would stop there."""
        if self._options.signer or self._actor.dry_run:
            return None
        strict = [record for record in self._hub.machines.all() if record.trust]
        signed = (job for job in to_store if (old := self._hub.jobs.find(job.name)) and old.signature is not None)
        lost = [job.name for job in signed if any(record.has_labels(job.each_machine) for record in strict)]
        return f"without --sign, workers with `trust` would refuse these jobs: {listed(lost)}" if lost else None

    def _why_not_after(self, last: str) -> str | None:
        at, ours = f"the set {self.name} is at commit {last[:12]}", self._source.commit[:12]
        return {
            "follows": None,
            "precedes": f"{at}, which is newer than {ours}",
            "unknown": f"{at}, and this shallow checkout cannot show that {ours} follows it (git fetch --unshallow)",
            "unrelated": f"{at}, which is not in the history of {ours}. Merge it, or give another repository's "
            "folder its own name with --set",
        }[self._folder.relation_to(last)]

    def _files_of(self, last: Source | None) -> Files:
        """Return the folder of the set's last sync, or nothing if the hub no longer has it."""
        if last and last.tree == self._source.tree:
            return self._files
        with contextlib.suppress(KarrError):
            return self._hub.sources.files(last.tree) if last else {}
        return {}

    def _diff(self, changes: Sequence[JobChange], old_files: Files) -> str:
        """Show how the jobs' documents change, as the hub holds them, and then the folder's other files."""
        of_jobs = (diff(*one.documents, f"job {one.name}") for one in changes if one.kind == "changed")
        old, new = (
            {p: f for p, f in files.items() if not job_checks.is_job_file(p)} for files in (old_files, self._files)
        )
        return "".join([*of_jobs, *job_sets.file_diffs(old, new)])

    def _entry(self, change: JobChange) -> AuditEntry:
        was = change.before.source.commit if change.before else ""
        at = f"commit {self._source.commit} of the set {self.name}" + (f", after {was[:12]}" if was else "")
        return AuditEntry(action="job sync", name=change.name, detail=f"{change.words} by {at}")

    def _warn(self, update: JobUpdate) -> None:
        def is_signed(job: Job | None) -> bool:
            return job is not None and job.signature is not None

        update.warn_of_losses()
        if lost := [one.name for one in update.changes if one.after and is_signed(one.before) > is_signed(one.after)]:
            self._actor.warn(f"without --sign, these jobs lose their signature: {listed(lost)}")
        new = {one.name for one in update.changes if one.kind == "added" or {"document", "signature"} & {*one.aspects}}
        checked = [one for one in self._checked if one.job.name in new]
        prospects.warn_of_jobs(self._actor, checked, signed=self._options.signer is not None)
