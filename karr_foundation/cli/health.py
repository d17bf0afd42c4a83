"""The command `health`."""

import collections
import time
from collections.abc import Sequence

from ..errors import GitError
from ..execution.upkeep import health as checks
from ..model.reporting.findings import Finding
from ..model.words import plural
from ..views import metrics
from .arguments import UsageError
from .context import Context

_MOST_ALIKE = 5  # The text names this many findings of one kind for one name, and counts the rest.


def health(context: Context) -> int:
    if context.json and context["--prometheus"]:
        raise UsageError("give --json or --prometheus, not both", context.command)
    unreachable = _pull(context)
    found = checks.listed(context.machine, unreachable)
    problems = [finding for finding in found if finding.severity == "problem"]
    if context.json:
        context.result([finding.plain(context.hub_options) for finding in found])
    elif context["--prometheus"]:
        for line in metrics.lines(metrics.gauges(context.hub, found, time.time(), is_reachable=not unreachable)):
            context.terminal.line(line)
    else:
        _print(context, problems if context.quiet else found)
        if not problems:
            context.say(("Nothing needs you", "green"), f": {_size(context)}")
    return 1 if unreachable else 3 if problems else 0


def _pull(context: Context) -> str | None:
    """Pull, and return why that has failed if it has."""
    if context["--no-sync"]:
        context.hub.reload()
        return None
    try:
        checks.pull(context.hub)
    except GitError as error:
        context.hub.reload()
        return str(error)
    return None


def _print(context: Context, found: Sequence[Finding]) -> None:
    counts: collections.Counter[tuple[str, str | None]] = collections.Counter()
    for finding in found:
        alert = finding.alert
        counts[alert.event, alert.name or alert.chain] += 1
        if counts[alert.event, alert.name or alert.chain] <= _MOST_ALIKE or not (alert.name or alert.chain):
            colour = "red" if finding.severity == "problem" else "yellow"
            context.terminal.line((f"{finding.severity} {alert.event}", colour), f": {alert.message}")
            if fix := finding.fix_line(context.hub_options):
                context.terminal.line("  ", (fix, "dim"))
    for (kind, name), count in counts.items():
        if name and count > _MOST_ALIKE:
            context.terminal.line((f"and {count - _MOST_ALIKE:,} more {kind} for {name} (health --json)", "dim"))


def _size(context: Context) -> str:
    hub = context.hub
    workers = sum(bool(record.seen) for record in hub.machines.all())
    return f"{plural(len(hub.jobs.all()), 'job')}, {plural(len(hub.names()), 'chain')}, {plural(workers, 'worker')}"
