"""The pages of the fleet, and of one machine with the jobs that it runs by itself."""

import flask
from flask import render_template

from ...hub.pool_places import places
from ...views import fleet, own_jobs
from .. import freshness
from ..viewer import viewer

pages = flask.Blueprint("machines", __name__)


@pages.get("/machines")
def machines() -> str:
    with viewer().reading() as machine:
        hub = machine.hub
        views = fleet.machine_views(hub, freshness.of_page().moment)
        return render_template(
            "machines.html",
            machines=sorted(views, key=lambda view: view.state == "alive" and not view.problems),
            broken=hub.machines.broken(),
            pools={name: list(places(hub, name)) for name in hub.pools.all()},
            chain_ids=hub.ids(),
        )


@pages.get("/machines/<path:name>")
def machine(name: str) -> str:
    with viewer().reading() as reader:
        hub, now = reader.hub, freshness.of_page().moment
        if not (view := next((one for one in fleet.machine_views(hub, now) if one.record.name == name), None)):
            flask.abort(404, f"No worker is called {name}.")
        rows = [row for job in hub.jobs.all() for row in own_jobs.rows(job, [view.record], now)]
        return render_template("machine.html", view=view, rows=rows, chain_ids=hub.ids())
