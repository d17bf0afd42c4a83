"""Checks all the jobs in some files together, so that one run names every fault and no job is stored beside one."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ...documents import reader
from ...documents.checking import MAX_PROBLEMS
from ...documents.reader import Document
from ...errors import InvalidDocument
from .. import source as sources
from ..job import Job
from ..source import Files, Source
from . import job_files, job_plans
from .plan import Plan

_JOB_FILE = re.compile(r"[^./][^/]*\.ya?ml", re.IGNORECASE)


class CheckedJob(NamedTuple):
    """A job as it is to be stored, with a plan that has its warnings but no values for required parameters."""

    job: Job
    plan: Plan


def jobs_in(files: Iterable[Document], now: float, source: Source = Job.source) -> list[CheckedJob]:
    """Return the jobs of these files in their order, or raise InvalidDocument with the faults of all."""
    checked: list[CheckedJob] = []
    problems: dict[str, None] = {}  # A fault in a file's defaults is found once for each job.
    places: dict[str, str] = {}
    for document in _documents(files, problems):
        try:
            job, plan = job_plans.job_of(document, now, source)
        except InvalidDocument as error:
            problems |= dict.fromkeys(error.problems)
        else:
            place = document.message(("name",), "").removesuffix(": ")
            if (first := places.get(job.name.lower())) is not None:
                problems[f"{place}: the name {job.name} is taken by the job at {first}; case does not count"] = None
            places[job.name.lower()] = first or place
            doubts = (document.message(*doubt) for doubt in job.schedule.doubts())
            checked.append(CheckedJob(job, plan._replace(warnings=(*plan.warnings, *doubts))))
        if len(checked) > job_files.MAX_JOBS:
            problems[document.message((), f"there are more jobs than the limit of {job_files.MAX_JOBS:,}")] = None
        if len(checked) > job_files.MAX_JOBS or len(problems) > MAX_PROBLEMS:
            break
    if problems:
        raise InvalidDocument(problems)
    return checked


def jobs_in_folder(files: Files, shown_as: str, now: float, source: Source) -> tuple[list[CheckedJob], list[str]]:
    """Return the jobs in the YAML files directly in a folder, and the warnings about both."""
    documents, problems = [], list[str]()
    warnings = [f"{shown_as}/{path}: {cause}" for path, cause in sources.doubts(files)]
    for path in sorted(filter(is_job_file, files)):
        try:
            if files[path].mode == sources.LINK:
                raise InvalidDocument([f"{shown_as}/{path}: a file of jobs cannot be a link"])
            document = reader.parse(files[path].content, f"{shown_as}/{path}")
        except InvalidDocument as error:
            problems += error.problems
            continue
        if document.value is None:
            warnings.append(f"{document.source}: the file holds no job")
        elif isinstance(document.value, dict) and {"jobs", "name", "steps", "command", "script"} & {*document.value}:
            documents.append(document)
            if document.value.get("jobs", True) in (None, {}):
                warnings.append(f"{document.source}: the file holds no job")
        else:
            problems.append(f"{document.source}:1: it has neither 'jobs' nor a 'name'; other YAML goes in a subfolder")
    try:
        checked = jobs_in(documents, now, source)
    except InvalidDocument as error:
        problems += error.problems
    if problems:
        raise InvalidDocument(problems)
    warnings += (warning for one in checked for warning in (*one.plan.warnings, *_unfit_programs(one, files, shown_as)))
    return checked, list(dict.fromkeys(warnings))


def is_job_file(path: str) -> bool:
    return bool(_JOB_FILE.fullmatch(path))


def _documents(files: Iterable[Document], problems: dict[str, None]) -> Iterator[Document]:
    for file in files:
        try:
            yield from job_files.chains_in(file)
        except InvalidDocument as error:
            problems |= dict.fromkeys(error.problems)


def _unfit_programs(checked: CheckedJob, files: Files, shown_as: str) -> Iterator[str]:
    """Warn of each first step whose command begins with a path in the source that cannot be run."""
    for step in (step for step in checked.plan.steps if step.in_source):
        if not (word := re.match(r"[\w.-]+(/[\w.-]+)+(?=\s|;|$)", step.command.lstrip())):
            continue
        path = posixpath.normpath(word[0])
        if path in files and files[path].mode not in (sources.PROGRAM, sources.LINK):
            yield f"{shown_as}/{path}: the job {checked.job.name} runs it, but it has no run bit (git add --chmod=+x)"
        elif not (step.needs or files.keys() & {path, *sources.folders_of(path)}):
            yield f"{shown_as}/{path}: the job {checked.job.name} runs it, but the commit has no such file"
