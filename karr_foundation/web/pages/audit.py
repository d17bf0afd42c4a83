"""The page of the audit."""

import flask
from flask import render_template, request

from ...views import audit as views
from ..viewer import viewer

_PAGE = 100

pages = flask.Blueprint("audit", __name__)


@pages.get("/audit")
def audit() -> str:
    """List the entries about all jobs or the one with that `name`, from the `page`th hundred on."""
    viewer().pull_beside("audit", lambda hub: hub.audit.pull())
    name, page = request.args.get("name") or None, max(1, request.args.get("page", 1, type=int))
    with viewer().reading_apart() as hub:
        entries = views.entries(hub, name, None, with_diffs=True)[(page - 1) * _PAGE :]
        rows = [views.row(entry, with_diff=True) | {"id": entry.id} for entry in entries[:_PAGE]]
        names = {*hub.names(), *(job.name for job in hub.jobs.all())}
    return render_template("audit.html", rows=rows, has_older=len(entries) > _PAGE, name=name, page=page, names=names)
