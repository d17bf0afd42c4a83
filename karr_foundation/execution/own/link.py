"""Links a worker with its own jobs: it tells their thread what the hub wants, and tells the hub what they have done."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ...errors import CloneBusy, KarrError
from ...hub import own_hubs
from ...hub.heartbeat import Heartbeat
from ...hub.own_results import ResultsSender
from ...machine import output
from ...model import own_summary
from ...model.declines import Decline
from ...model.own_summary import Summaries
from ...model.running import live_logs
from ...model.step import Step
from ..context import MachineContext
from ..events import Report
from ..options import TickOptions
from ..ticked import Ticked
from ..upkeep import declines
from . import following, restoring, summaries
from .context import OwnContext
from .following import Heard
from .loop import OwnLoop, failing

_LOOK_EVERY = 0.5  # Seconds between two readings of an own hub that keeps changing.
_LONG_OUTAGE = 60  # After an outage of this many seconds, the runs do not wait for the next heartbeat.
_STALE_AFTER = 30  # Some findings come with time alone, so the summaries are also made anew after this long.


class OwnDisplay(NamedTuple):
    """Shows what the thread of the own jobs does."""

    report: Report
    after_tick: Callable[[Ticked], None]


class OwnLink:
    """Belongs to the worker's thread. A worker that has never had an own job starts no thread and writes nothing."""

    def __init__(self, real: MachineContext, heartbeat: Heartbeat, options: TickOptions, display: OwnDisplay) -> None:
        self._real, self._heartbeat, self._options, self._display = real, heartbeat, options, display
        self._view = OwnContext(real)
        self._sender = ResultsSender(real.hub, real.config.name)
        self._loop: OwnLoop | None = None
        self._heard: Heard | None = None
        self._has_taken_in = self._has_news = False
        self._summaries: Summaries = {}
        self._refs: dict[str, str] = {}
        self._running: list[Step] = []
        self._summed_at, self._summed_from = 0.0, -1
        self._trouble: Decline | None = None
        self._were_watched: set[str | None] = set()
        self._failing_since: float | None = None

    @property
    def is_busy(self) -> bool:
        return bool(self._loop and self._loop.is_busy)

    def start(self) -> None:
        """Go on from what this clone last heard, since the hub may not answer."""
        view = self._view.hub
        with self._tolerated():
            view.reload()
            if view.machines.all() and not view.machines.find(self._real.config.name):
                self._real.warn("this clone was another machine's, so its own jobs begin anew under the present name")
                own_hubs.wipe(view)
        heard = None
        with contextlib.suppress(KarrError, OSError):  # The own hub has the jobs, even if the real one is damaged.
            self._real.hub.reload()
            heard = following.heard_from(self._real, is_pulled=False)
        with self._tolerated():
            self._tell(heard)

    def after_failure(self) -> None:
        """Let the own jobs begin, since the hub does not answer."""
        self._failing_since = self._failing_since or time.monotonic()
        if self._loop:
            self._loop.begin()

    def after_new_config(self) -> None:
        """Hand over the config, with the jobs that its labels now call for."""
        real = self._real
        self._view.take_up(real.config)
        if self._sender.machine != real.config.name:
            self._sender = ResultsSender(real.hub, real.config.name)
        with self._tolerated():
            self._tell(following.heard_from(real, is_pulled=self._has_taken_in))

    def after_pull(self) -> None:
        """Hand over what the pull has brought, and renew the summaries for the heartbeat."""
        real, view = self._real, self._view
        with self._tolerated():
            heard = following.heard_from(real, is_pulled=True)
            if not self._has_taken_in:
                record = real.hub.machines.find(real.config.name)
                self._summaries = record.summaries if record else {}
                if self._summaries and (heard.jobs or self._loop):
                    restoring.take_in(view, real.hub, self._summaries)
                self._summaries = self._summaries if heard.jobs or self._loop else {}
                self._has_taken_in = True
            self._tell(heard)
            self._sum_up()
            self._trouble = None
        if self._loop:
            self._loop.begin()
            if self._failing_since and time.monotonic() - self._failing_since >= _LONG_OUTAGE:
                self._heartbeat.make_due()
            if (watched := self._watched()) != self._were_watched:
                self._were_watched = watched
                self._heartbeat.make_due()
        self._heartbeat.summaries, self._has_news, self._failing_since = self._summaries, False, None

    def has_news(self) -> bool:
        """Say whether an own job has done something since the last pull that must be published now."""
        if self._has_taken_in and not self._has_news and time.monotonic() >= self._summed_at + _LOOK_EVERY:
            with self._tolerated():
                if self._sum_up():
                    self._has_news = own_summary.has_news(self._heartbeat.summaries, self._summaries)
            self._has_news = self._has_news or self._watched() != self._were_watched
        return self._has_news

    def declines(self) -> list[Decline]:
        """Return what keeps the own jobs from running, or their results from the remote."""
        why = self._sender.trouble
        unsent = declines.of_task("publish the results of its own jobs", why) if why else None
        return [one for one in ((self._loop and self._loop.trouble) or self._trouble, unsent) if one]

    def beat(self) -> None:
        """Publish the machine's record if that is due, with the results that it sums up."""
        if not (self._loop and self._refs):
            self._heartbeat.beat()
        elif time.monotonic() >= self._heartbeat.due_at():
            self._sender.prepare(self._refs)
            self._heartbeat.beat(self._sender)
            self._sender.follow_up()

    def end_if_idle(self) -> bool:
        return not self._loop or self._loop.end_if_idle()

    def finish(self, *, publishes: bool) -> None:
        """Wait for the own jobs' thread, and publish what would have gone with the next heartbeat."""
        if self._loop:
            self._loop.finish()
            with self._tolerated():
                self._sum_up()
                record = self._real.hub.machines.find(self._real.config.name)
                if publishes and self._has_taken_in and record and record.summaries != self._summaries:
                    self._heartbeat.summaries = self._summaries
                    self._heartbeat.make_due()
                    self.beat()
        self._sender.finish()
        self._view.hub.close()

    def _watched(self) -> set[str | None]:
        """Return the claims that upload live output. Other clones can follow one only if they see it begin and end."""
        begun_by = time.time() - live_logs.pause(0, self._real.config.share_every)
        old_enough = (step for step in self._running if (step.claim.log_at or math.inf) <= begun_by)
        return {step.token for step in old_enough if output.last_lines(self._view.state, step, 1)}

    def _tell(self, heard: Heard | None) -> None:
        if not self._loop and ((heard and heard.jobs) or not own_hubs.is_empty(self._view.hub)):
            self._loop = OwnLoop(self._real, self._heartbeat.own, self._options, *self._display)
        if self._loop:
            self._loop.record, self._heard = self._heartbeat.own, heard
            if heard:
                self._loop.hear(heard)
            self._loop.start()

    def _sum_up(self) -> bool:
        """Make the summaries anew if the own hub has changed or they are old, and say whether that was done."""
        view, now = self._view.hub, time.monotonic()
        if not (self._loop and self._has_taken_in):
            return False
        if not (view.is_stale or view.catch_ups != self._summed_from or now >= self._summed_at + _STALE_AFTER):
            return False
        asked = {name: [one.id for one in job.asked] for name, job in self._heard.jobs.items()} if self._heard else {}
        with contextlib.suppress(CloneBusy), view.alone(within=1):  # The lock keeps a write from being seen in part.
            self._summaries = summaries.of_jobs(self._view, self._summaries, asked)
            self._running = [step for chain in view.live_chains() for step in chain.having("running")]
            self._refs, self._summed_from = own_hubs.to_publish(view), view.catch_ups
        self._summed_at = time.monotonic()
        self._view.forget()
        return True

    @contextlib.contextmanager
    def _tolerated(self) -> Iterator[None]:
        """Keep trouble with the own hub from holding up the worker's other work."""
        try:
            yield
        except (KarrError, OSError, RuntimeError) as error:
            self._trouble = failing(error, self._trouble)
            self._real.warn(f"own jobs: {error}")
