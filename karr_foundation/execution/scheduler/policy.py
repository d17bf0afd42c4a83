"""Decides what a tick does next. Everything here is pure: `loop.py` carries the actions out and reports back."""

import math
from dataclasses import dataclass
from typing import NamedTuple

IDLE = 0.25  # This is the longest sleep while steps run, and so how soon a cancel from this clone is seen.
LOCAL_LINGER = 0.002  # Without a remote, a write takes about this long.
RECONSIDER_EVERY = 2
BATCH = 100  # One push takes at most this many decisions.


class Activity(NamedTuple):
    """What the loop sees of its own work at one moment."""

    running: int = 0
    """Attempts that have started and are not collected, the `finished` ones included."""
    finished: int = 0
    unsent: bool = False
    """Whether something is recorded in the clone that the remote lacks."""
    stopping: bool = False


class TickState(NamedTuple):
    """All that a tick remembers between two actions. Times are on the monotonic clock."""

    jobs: int
    claim_until: float
    pulled_at: float
    active_at: float
    """When a step last started or ended."""
    reconsider_at: float
    """When deferred steps are next considered while others run. It is infinity unless the tick is persistent."""
    first_poll: float = 5
    """The shortest pause between two pulls while steps run."""
    poll: float | None = None
    """The pause from the last pull to the next, if a worker has set it."""
    resend_at: float = 0
    push_seconds: float = 0
    """How long the last push of claims took. It stays 0 without a remote."""
    fresh: bool = True
    """Whether no attempt has ended since the last pull."""
    pull_wanted: bool = False
    examined: bool = False
    """Whether the ready steps have been gone through with no result, and nothing has happened since."""
    lingered: bool = False
    batch: int = BATCH
    retries: bool = False
    """Whether the tick waits out any trouble as it does an outage. A worker's does, as no other tick follows it."""
    lacking: int = 0
    """How many jobs the tick has given up, because the process had no room for them."""
    trouble: str | None = None
    """Why the tick has stopped claiming for good. Running steps go on, and their results are still recorded."""
    outage: str | None = None
    """Why the tick claims and sends nothing until a pull works again."""
    failures: int = 0
    """Fetches and pushes that have failed since the last push that worked."""
    retry_at: float = 0
    """When the pause of an outage ends. It is 0 from the next try on."""

    def is_claiming(self, now: float, *, stopping: bool) -> bool:
        return not (self.trouble or self.outage or stopping) and now < self.claim_until

    def view_age(self, now: float) -> float:
        """Return the seconds since the last pull, or infinity if an attempt has ended since then."""
        return now - self.pulled_at if self.fresh else math.inf


class Linger(NamedTuple):
    """Wait briefly for more attempts to end, so that their results share one push."""

    seconds: float


class Decide(NamedTuple):
    """Go through the ready steps, and publish what comes of that. At most `slots` commands may start."""

    slots: int
    reconsider: bool = False
    """Whether steps that were deferred come up again."""


class Sleep(NamedTuple):
    """Wait for an attempt to end, or for that long."""

    seconds: float


@dataclass(frozen=True)
class Collect:
    """Record the outcomes of the attempts that have ended."""


@dataclass(frozen=True)
class Pull:
    """Fetch the hub, and look for claims whose holders are gone."""

    max_age: float = 0
    """Reuse a pull that another tick of this clone began at most this many seconds ago."""


@dataclass(frozen=True)
class Send:
    """Publish what is recorded, with no new claim."""


@dataclass(frozen=True)
class Stop:
    """End the tick."""


Action = Linger | Collect | Pull | Decide | Send | Sleep | Stop


def next_action(state: TickState, activity: Activity, now: float) -> Action:
    """Choose the tick's next action. The earlier a rule stands here, the more urgent it is."""
    claiming = state.is_claiming(now, stopping=activity.stopping)
    if activity.finished:
        worth_waiting = activity.finished < activity.running and not state.lingered
        return Linger(min(IDLE, state.push_seconds / 4 or LOCAL_LINGER)) if worth_waiting else Collect()
    if state.pull_wanted and not (activity.stopping or state.outage):
        return Pull()
    if activity.running and not activity.stopping and now >= next_poll(state):
        return Pull(max_age=0 if state.outage else now - state.pulled_at)
    if not state.examined:
        slots = state.jobs - activity.running if claiming else 0
        return Decide(slots, reconsider=slots > 0 and activity.running > 0 and now >= state.reconsider_at)
    if activity.running:
        if activity.unsent and not state.outage and now >= state.resend_at:
            return Send()
        return Sleep(min(IDLE, state.poll or IDLE))
    # Steps that ended here may have unblocked steps elsewhere, which may have unblocked more for us. So pull again.
    return Pull() if claiming and not state.fresh else Stop()


def next_poll(state: TickState) -> float:
    """Say when to look for cancels and newly ready steps while steps run: often at first, later twice a minute."""
    if state.outage:
        return state.retry_at
    if state.poll is not None:
        return state.pulled_at + state.poll
    pause = max(state.first_poll, 2 * (state.pulled_at - state.active_at))
    return min(state.pulled_at + 30, max(state.pulled_at, state.active_at) + pause)


def after_linger(state: TickState) -> TickState:
    return state._replace(lingered=True)


def after_collect(state: TickState, now: float) -> TickState:
    """Make results due for sending at once. Without a remote only log lines are unsent, and they are batched."""
    resend_at = state.resend_at if state.trouble or not state.push_seconds else 0
    return state._replace(fresh=False, examined=False, lingered=False, active_at=now, resend_at=resend_at)


def before_pull(state: TickState) -> TickState:
    return state._replace(retry_at=0)


def after_pull(state: TickState, now: float, *, worked: bool) -> TickState:
    state = state._replace(fresh=True, outage=None) if worked else state
    if state.retries:  # Try one more job and a whole batch again, since what ruled them out may have passed.
        regained = min(1, state.lacking)
        state = state._replace(jobs=state.jobs + regained, lacking=state.lacking - regained, batch=BATCH)
    return state._replace(pulled_at=now, pull_wanted=False, examined=False, poll=None)


def after_time_is_up(state: TickState) -> TickState:
    return state._replace(claim_until=0)


def with_poll(state: TickState, pause: float) -> TickState:
    return state._replace(poll=pause)


def after_picking(state: TickState, action: Decide, now: float, *, found: bool, pull_wanted: bool) -> TickState:
    reconsider_at = now + RECONSIDER_EVERY if action.reconsider else state.reconsider_at
    return state._replace(examined=not found, pull_wanted=pull_wanted, reconsider_at=reconsider_at)


def after_claims(state: TickState, now: float, push_seconds: float) -> TickState:
    return state._replace(active_at=now, push_seconds=push_seconds, failures=0)


def after_send(state: TickState, now: float, lease: float, *, worked: bool) -> TickState:
    if worked:
        return state._replace(resend_at=now + IDLE, failures=0)
    return state if state.outage else state._replace(resend_at=now + min(10, lease / 20))


def after_outage(state: TickState, reason: str, retry_at: float) -> TickState:
    """Begin a pause. Further failures during it, such as those of renewals, must not put the next try off."""
    if state.outage and state.retry_at:
        return state
    return state._replace(outage=reason, failures=state.failures + 1, retry_at=retry_at)


def after_refused_batch(state: TickState) -> TickState:
    """One ref that the remote turns down fails a whole push, so steps are published one by one for now."""
    return state._replace(batch=1)


def after_no_room(state: TickState, running: int) -> TickState:
    """Lower the number of jobs, since the process had no resources for another attempt."""
    jobs = max(1, running - 1)
    return state._replace(jobs=jobs, lacking=state.lacking + state.jobs - jobs)


def after_sleep(state: TickState) -> TickState:
    return state._replace(examined=False)


def after_trouble(state: TickState, reason: str, retry_at: float) -> TickState:
    """Stop claiming after a failure that is no outage: until `retry_at` if the tick `retries`, or else for good."""
    if state.retries:
        return after_outage(state, reason, retry_at)
    return state._replace(trouble=state.trouble or reason)


def after_unreadable_clone(state: TickState, reason: str, retry_at: float) -> TickState:
    """Stop claiming when the clone cannot be read or written. Running steps go on; the tick sleeps and retries."""
    return after_trouble(state, reason, retry_at)._replace(examined=True, pull_wanted=False)
