"""The home page: what `health` lists, and then every job."""

from collections.abc import Collection

import flask
from flask import render_template, request

from ...execution.upkeep import health
from ...model.reporting.alerts import Alert
from ...views import overview
from .. import freshness, links
from ..viewer import viewer
from . import questions

_FILTERS = ("failed", "running", "waiting", "paused")

pages = flask.Blueprint("home", __name__)


@pages.get("/")
def home() -> str:
    fresh, text, state = freshness.of_page(), request.args.get("q", "").strip(), request.args.get("state")
    with viewer().reading() as machine:
        hub = machine.hub
        found = health.listed(machine, fresh.trouble if fresh.is_old else None, fresh.moment)
        names = overview.name_rows(hub, viewer().histories, fresh.moment)
        named = [one for one in names if text.casefold() in (one.name or "default chain").casefold()]
        known, own = {one.name for one in names}, {one.name for one in names if one.job and one.job.each_machine}
        machines = {record.name for record in hub.machines.all()}
        return render_template(
            "home.html",
            hub=hub.remote_url or str(hub.directory),
            questions=questions.cards(hub, hub.mailbox.waiting()),
            problems=[finding for finding in found if finding.severity == "problem"],
            notes=[f for f in found if f.severity == "note" and f.alert.event != "question_waiting"],
            subject_of=lambda alert: _subject(alert, known, own, machines),
            has_names=bool(names),
            names=[one for one in named if not state or state in one.states],
            filters={None: len(named)} | {word: sum(word in one.states for one in named) for word in _FILTERS},
            text=text,
            state=state,
        )


def _subject(
    alert: Alert, names: Collection[str], own_jobs: Collection[str], machines: Collection[str]
) -> tuple[str, str] | None:
    """Return the words and the address of what an alert is about, as narrowly as it says."""
    name, title = alert.name or "", alert.name or "Default chain"
    on = alert.host if name in own_jobs and alert.host in machines else None
    if alert.chain and name in names and not alert.starts and (on or name not in own_jobs):
        words = " / ".join(filter(None, (title, on, alert.step)))
        return words, links.chain(name, alert.chain, *(("steps", alert.step) if alert.step else ()), on=on)
    if alert.name and name in names:
        return title, links.job(name)
    return (alert.host, links.machine(alert.host)) if alert.host and alert.host in machines else None
