"""What the fleet remembers about replanning: the requests already logged, and the coordinator's turn."""

import time
from collections.abc import Callable, Collection, Sequence
from typing import TypeVar

from ..documents.writer import dump
from ..model import stamps
from ..model.log_entry import LogEntry
from ..model.reporting import replanning
from ..model.reporting.replanning import ReplanRequest, Turn
from ..model.running import spending
from ..model.step import State
from ..model.work import AgentRun
from .hub import Hub
from .layout import LOGGED_REQUESTS, TURN, header_ref
from .runlog import RunWriter, now_stamp

T = TypeVar("T")

_REMEMBERED = 200  # This many older keys are kept too, since another machine may report chains that we leave out.


def logging_of(hub: Hub, requests: Sequence[ReplanRequest]) -> tuple[dict[str, bytes], list[LogEntry]]:
    """Return the write and the log entries for those requests that no machine has logged yet."""
    logged = hub.refs.document(LOGGED_REQUESTS, "planner").get("wants", []) if requests else []
    known = set(logged)
    entries = [
        LogEntry(event="planner", ts=now_stamp(), chain=chain, name=name or None, step=step, policy=policy, reason=why)
        for key, name, chain, step, policy, why in requests
        if key not in known
    ]
    if not entries:
        return {}, []
    keys = list(dict.fromkeys([*(request.key for request in requests), *logged]))[: len(requests) + _REMEMBERED]
    return {LOGGED_REQUESTS: dump({"wants": keys, "token": stamps.token()})}, entries


def last_turn(hub: Hub) -> Turn:
    """Return the record of the coordinator's last call, which is empty if there has been none."""
    return Turn.of(hub.refs.document(TURN, "planner"))


def charge(hub: Hub, name: str, step_id: str | None, call: AgentRun) -> None:
    """Store a call's cost in the present chain of that name, where its limits count it."""

    def write() -> None:
        if not (chain := hub.in_refs(name)).header.folded and (step := spending.charged(chain, step_id, call)):
            writes = hub.step_writes(name, [step])
            hub.refs.publish(writes, guards=[header_ref(name)], witnesses=writes)

    hub.decide(write)


class TurnWriter:
    """Stores and logs one call to the coordinator. Call its other methods from within `decide`."""

    def __init__(self, hub: Hub, host: str, agent: str | None) -> None:
        self._hub = hub
        self._agent = agent
        self._log = RunWriter(hub.refs, host=host)
        self.run = self._log.run

    def decide(self, decision: Callable[[], T]) -> T:
        """Run `decision` under the clone's lock, and again for as long as its write loses a race."""
        return self._hub.refs.decide(decision, pull=False)

    def publish_lost(self, turn: Turn) -> Turn:
        """End a turn whose holder is gone, and return its new record."""
        ended = replanning.turn_ended(turn, "lost", fruitful=False, now=time.time())
        self._hub.refs.publish({TURN: dump(ended.fields)})
        return ended

    def publish_begun(self, turn: Turn, chain_id: str, names: Collection[str]) -> None:
        """Claim the turn, provided that the headers of the chains `names` have not changed since the decision."""
        entry = LogEntry(event="coordinator", ts=now_stamp(), chain=chain_id, agent=self._agent, state="running")
        log = self._log.writes([entry])
        guards = {header_ref(name) for name in names}
        self._hub.refs.publish({TURN: dump(turn.fields)} | log, guards=guards, witnesses=log)

    def record_ended(self, turn: Turn, state: State) -> None:
        """Store the end of the call in this clone, for the next push."""
        entry = LogEntry(event="coordinator", ts=now_stamp(), agent=self._agent, state=state, detail=turn.detail)
        log = self._log.writes([entry, LogEntry(event="end", ts=entry.ts)])
        self._hub.refs.record({TURN: dump(turn.fields)} | log)
