"""Decides what a sync does to the jobs of its set, and describes that."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from . import source as sources
from .job import Job
from .job_changes import JobChange, diff
from .record import replace
from .source import File, Files

_LONGEST_COMPARED = 200_000  # Comparing longer files line by line takes too long.


class Selection(NamedTuple):
    """Sorts the jobs of a folder, and those of its set in the hub."""

    to_store: list[Job]
    unchanged: list[Job]
    """These stay as the hub has them, with the commit that first had their tree."""
    left: list[str]
    """These are in the set, and no longer in the folder."""
    foreign: list[Job]
    """These are in the hub under a name that the folder has, but belong to another set."""


def select(
    name: str, wanted: Sequence[Job], stored: Mapping[str, Job], wants_signing: Callable[[Job], bool]
) -> Selection:
    """Compare a folder's jobs with the hub's. A stored job that `wants_signing` is stored again in any case."""

    def is_unchanged(job: Job) -> bool:
        if not (before := stored.get(job.name)):
            return False
        return not (
            JobChange(job.name, before, replace(job, signature=before.signature)).aspects or wants_signing(before)
        )

    names = {job.name for job in wanted}
    unchanged = {job.name: stored[job.name] for job in wanted if is_unchanged(job)}
    return Selection(
        [job for job in wanted if job.name not in unchanged],
        list(unchanged.values()),
        [job.name for job in stored.values() if job.set_name == name and job.name not in names],
        [job for job in stored.values() if job.name in names and job.set_name not in (None, name)],
    )


def file_diffs(old: Files, new: Files) -> Iterator[str]:
    """Yield what has changed between two folders. A file that is added or removed is only named."""
    for path in sorted(path for path in {*old, *new} if old.get(path) != new.get(path)):
        if path not in old or path not in new:
            yield f"{'added' if path in new else 'removed'}: {path}\n"
            continue
        if old[path].mode != new[path].mode:
            yield f"now {_mode_words(new[path])}: {path}\n"
        if old[path].content != new[path].content:
            texts = [file.content.decode(errors="replace") for file in (old[path], new[path]) if _is_text(file)]
            yield (diff(texts[0], texts[1], path) if len(texts) == 2 else "") or f"changed: {path}\n"


def _mode_words(file: File) -> str:
    return {sources.LINK: "a link", sources.PROGRAM: "executable"}.get(file.mode, "a plain file")


def _is_text(file: File) -> bool:
    return len(file.content) <= _LONGEST_COMPARED and b"\0" not in file.content
