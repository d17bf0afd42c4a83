"""The commands `chain` and `run`."""

import contextlib
import math
from collections.abc import Callable

from ..errors import GitError, KarrError
from ..execution.engine import Engine
from ..execution.options import TickOptions
from ..execution.ticked import Ticked
from ..execution.upkeep import outage
from ..execution.upkeep.retention import Retention
from ..model.summary import Health
from .context import Context
from .signals import on_signals
from .tick_display import TickDisplay


def chain(context: Context) -> int:
    seconds, name = context.seconds("--for"), context.name or None
    display = TickDisplay(context)
    engine = engine_for(context, display, name, math.inf if seconds is None else seconds)
    stop = context.machine.stop
    if context["--dry-run"]:
        from ..views.dry_run import dry_run  # A cron tick does not need this.

        for event in dry_run(context.machine, name):
            display.show(event)
    else:
        try:
            with ticking(context):
                display.print_news(engine.tick())
                if back := outage.ended(context.machine):
                    context.terminal.message(back)
        except GitError as error:
            if not stop:
                return _first_pull_failed(context, error)
    chains = context.hub.summaries(name)
    if not chains and not stop:
        context.say(f"No chain {f'named {name} ' if name else ''}in {context.hub.directory}")
    about = [{"chain": c.header.id, "name": c.name or None, "state": c.state, "counts": c.counts} for c in chains]
    context.result({"chains": about, "events": display.events, "warnings": context.warnings.keys()})
    return 128 + stop.signal if stop.signal else 0


def run(context: Context) -> int:
    from . import plan  # A cron tick does not need this.

    checked, name = plan.read(context)
    display = TickDisplay(context, summaries=False, own=name)
    engine = engine_for(context, display, name, math.inf)
    plan.store(context, checked, name)
    return run_to_the_end(context, display, name, lambda: engine.work_through(wait=context["--wait"]))


def run_to_the_end(context: Context, display: TickDisplay, name: str, work: Callable[[], Ticked]) -> int:
    """Do the work on a stored chain, say where that has left it, and return the exit code."""
    from . import chains  # A cron tick does not need this.

    stop = context.machine.stop
    try:
        with ticking(context):
            ticked = work()
    except GitError:
        if stop.signal:
            return 128 + stop.signal
        raise
    display.print_news(ticked)
    ended = context.hub.chain(name)
    if context.json or not context.quiet:
        chains.report(context, ended, unfinished_only=True)
    if stop.signal:
        return 128 + stop.signal
    health = chains.summary_of(ended).health()
    if ticked.trouble and (health is Health.UNFINISHED or context.hub.unpublished):
        return 1
    return chains.EXIT_CODES[health]


def ticking(context: Context) -> contextlib.AbstractContextManager[None]:
    """Make a signal shut the running commands down cleanly, and keep a stalled reader from blocking the tick."""
    on_signals(context.machine.interrupt)
    return context.terminal.without_waiting(lambda: bool(context.machine.stop))


def _first_pull_failed(context: Context, error: GitError) -> int:
    """Say why nothing was run. Under --quiet, which cron mails, say so only at an outage's start and then hourly."""
    duration = outage.failed(context.machine, error)
    if duration is None and context.quiet:
        return 1
    raise KarrError(f"nothing was run: {error}{duration or ''}") from None


def engine_for(context: Context, display: TickDisplay, name: str | None, seconds: float, least_jobs: int = 1) -> Engine:
    jobs = context.number("--jobs", least=1)
    options = TickOptions(name, jobs or max(least_jobs, context.config.concurrent), seconds, echo=context["--verbose"])
    return Engine(context.machine, options, display.show, Retention())
