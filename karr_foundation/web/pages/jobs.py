"""The pages of jobs: one job with its runs, the queues of all jobs, and a job's source."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import flask
from flask import render_template, request

from ...hub.hub import Hub
from ...model import graph
from ...model.chain import Chain
from ...model.job import Job
from ...model.planning import job_plans, parameters
from ...model.start_queue import Start
from ...views import history, queues
from ...views.chains import badge_word
from ...views.history import ChainRow
from ...views.jobs import JobView
from ...views.steps import seconds_of_work
from .. import freshness, lookup
from ..lookup import Place
from ..viewer import viewer

_CHARTED, _GRID_CHAINS, _GRID_STEPS, _GRID_READS = 60, 14, 60, 1000
_MOST_DROPPED = 5
_MOST_OF_A_FILE = 2**18

pages = flask.Blueprint("jobs", __name__)


class Queue(NamedTuple):
    """One job's waiting starts, and the last that were dropped."""

    job: Job
    why: str | None
    """Why the first start waits."""
    dropped: Sequence[Start]

    @classmethod
    def of(cls, hub: Hub, job: Job) -> "Queue":
        why = queues.why_waiting(hub, job, first).text if (first := job.queue.first) else None
        return cls(job, why, queues.lately_dropped(job)[::-1][:_MOST_DROPPED])


@pages.get("/jobs/<name>")
def job(name: str, refusals: Mapping[str, str] = {}) -> str:
    """Show a job. After a refused start, `refusals` has the cause for each parameter, or under "" for the whole."""
    with lookup.place() as place:
        hub, name, now = place.real, lookup.name_in(name), freshness.of_page().moment
        stored, rows = hub.jobs.find(name), history.rows(place.machine.hub, name, _CHARTED)
        broken, present = hub.jobs.broken().get(name), hub.summary(name)
        if not (stored or rows):
            flask.abort(404, broken or present.fault or f"No job or chain is called {name}.")
        declared = job_plans.parameters_of(stored) if stored else {}
        return render_template(
            "job.html",
            name=name,
            on=place.on,
            published_at=place.published_at,
            view=JobView.of(hub, stored, now) if stored else None,
            broken=broken,
            parameters=declared,
            declared=parameters.version(declared),
            refusals=refusals,
            present=present,
            queue=Queue.of(hub, stored) if stored else None,
            rows=rows,
            **_grid(place, rows, now),
        )


@pages.get("/queue")
def queue() -> str:
    with viewer().reading() as machine:
        found = (Queue.of(machine.hub, job) for job in machine.hub.jobs.all() if job.queue.count)
        return render_template("queue.html", queues=sorted(found, key=lambda one: not one.why))


@pages.get("/sources/<tree>")
def source(tree: str) -> str:
    """List a stored folder, and show the file at `path`."""
    with viewer().reading_apart() as hub:
        if not hub.sources.has(tree):
            flask.abort(404, "The hub keeps a source only while a job or its latest run uses it.")
        files, jobs = hub.sources.files(tree), [job for job in hub.jobs.all() if job.source.tree == tree]
    if (path := request.args.get("path")) is not None and path not in files:
        flask.abort(404, f"The source has no file {path}.")
    content = files[path].content if path else b""
    return render_template(
        "source.html",
        tree=tree,
        files=files,
        jobs=jobs,
        path=path,
        text=None if b"\0" in content else content[:_MOST_OF_A_FILE].decode(errors="replace"),
        left_out=max(0, len(content) - _MOST_OF_A_FILE),
    )


def _grid(place: Place, rows: Sequence[ChainRow], now: float) -> dict[str, Any]:
    """Return the latest chains, as far as reading them is quick, and a word and a duration for each of their steps."""
    read = itertools.accumulate(sum(row.counts.values()) for row in rows[:_GRID_CHAINS])
    columns = rows[: sum(count <= _GRID_READS for count in read)]
    chains = [place.histories.whole(row) for row in columns]
    steps = (step for chain in chains for step in graph.in_running_order(chain.steps) if not step.member.group)
    ids = list(dict.fromkeys(step.id for step in steps))

    def cell(chain: Chain, id: str) -> tuple[str, float | None] | None:
        step = chain.steps.get(id)
        return (badge_word(chain, step), seconds_of_work(chain, chain.work_of(id), now)) if step else None

    cells = {id: [cell(chain, id) for chain in chains] for id in ids[:_GRID_STEPS]}
    return {"columns": columns, "cells": cells, "hidden_steps": len(ids) - len(cells)}
