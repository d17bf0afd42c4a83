"""The page of one chain, and what it shares with the pages of its steps."""

import math
import time
from collections.abc import Iterable
from typing import Any

import flask
from flask import render_template, request

from ...hub.hub import Hub
from ...model import graph
from ...model.chain import Chain
from ...model.step import Step
from ...views import history, own_jobs, report, steering, step_table, tiles
from ...views.history import ChainRow
from ...views.steering import Steered
from ...views.steps import seconds_of_work
from ...views.timeline import Timeline
from .. import chain_page, freshness, lookup
from ..lookup import Place
from ..viewer import viewer
from . import questions

MOST_TILES = 120
_TITLES_EVERY = 60

pages = flask.Blueprint("runs", __name__)


@pages.get("/chains/<name>")
def chain(name: str) -> str:
    with lookup.place() as place:
        found = lookup.pinned(place.chain(name))
        with viewer().letting_others_read():
            titles, commands = card_titles(found, found.steps.values()), steered(found)
        hub, now, is_whole = place.machine.hub, freshness.of_page().moment, "all" in request.args
        ordered = graph.in_running_order(found.steps)
        rows, hidden = step_table.tree(place.machine, found, ordered, whole=is_whole)
        groups = [row.view.step for row in rows if row.view.step.is_group]
        return render_template(
            "chain.html",
            **about_run(place, found),
            titles=titles,
            steered=commands,
            is_overdue=found.overdue(now) and not found.is_past,
            questions=questions.cards(hub, questions.waiting_in(hub, found)),
            drawing=chain_page.drawing(found, ordered, titles),
            timeline=Timeline.of(found, ordered, now),
            rows=rows,
            hidden=hidden,
            seconds_of=lambda step: seconds_of_work(found, found.work_of(step.id), now),
            tiles={one.id: tiles.of_group(found, one, now, None if is_whole else MOST_TILES) for one in groups},
        )


def about_run(place: Place, chain: Chain) -> dict[str, Any]:
    """Return what the heading of any page of a chain needs."""
    present, job = place.machine.hub.header(chain.name), place.real.jobs.find(chain.name)
    record = place.real.machines.find(place.on) if place.on else None
    rows = own_jobs.rows(job, [record], freshness.of_page().moment) if job and record else ()
    has_newer = present.id not in (None, chain.id)
    return {
        "chain": chain,
        "run": ChainRow.of(chain),
        "newer": next(history.of_name(place.machine.hub, chain.name), None) if has_newer else None,
        "has_job": job is not None,
        "on": place.on,
        "on_row": next(iter(rows), None),
        "published_at": place.published_at,
        "has_source": bool(chain.header.source) and place.real.sources.has(chain.header.source.tree),
    }


def card_titles(chain: Chain, steps: Iterable[Step]) -> dict[str, str]:
    """Return the titles of these steps' cards, by the step's id. Call this without the reading lock."""
    open_desk, cards = viewer().desk, [step for step in steps if step.traits.works_card]
    titles = {step.id: step.work.title for step in cards if step.work.title}

    def fetch(hub: Hub) -> dict[str, str]:
        with open_desk(hub, pulls=True) as desk:
            return report.titles(desk, (step for step in chain.steps.values() if step.traits.works_card))

    if len(titles) < len(cards):
        titles |= viewer().fetchers.of(("titles", chain.id)).ask(fetch, every=_TITLES_EVERY).value or {}
    return titles


def steered(chain: Chain) -> list[Steered]:
    """Return the commands that people have given for a chain. Call this without the reading lock."""

    def fetch(hub: Hub) -> list[Steered]:
        hub.catch_up()
        return steering.of_chain(hub, chain.header, time.time())

    if not chain.header.revision or request.args.get("on"):
        return []
    return viewer().fetchers.of(("steering", chain.id, chain.header.revision)).ask(fetch, every=math.inf).value or []
