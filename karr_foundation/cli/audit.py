"""The command `audit`."""

from ..errors import GitError
from ..views import audit as views
from .context import Context
from .terminal import titles

_COLUMNS = ("time", "by", "host", "action", "name", "detail")


def audit(context: Context) -> int:
    hub, since = context.hub, context.seconds("--since")
    if not context["--no-sync"]:
        try:
            hub.audit.pull()
            if why := hub.audit.send_waiting():
                context.warn(f"some of these entries are only in this clone: {why}")
        except GitError as error:
            context.warn_of_old_view(error)
    rows = views.rows(hub, context["--name"], since, with_diffs=context["--diff"])
    if context.json:
        return context.result(rows)
    if not rows:
        context.say("The audit has no such entry." if context["--name"] or since else "The audit is empty.")
    elif context["--diff"]:
        for row in rows:
            context.terminal.line(("  ".join(row[key] for key in _COLUMNS if row[key]), "bold"))
            if row["diff"]:
                context.terminal.block(row["diff"], "    ")
    else:
        context.terminal.table(
            [titles(*map(str.upper, _COLUMNS)), *([row[key] or "" for key in _COLUMNS] for row in rows)]
        )
    return 0
