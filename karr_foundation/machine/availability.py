"""Keeps `agents.state`, the record of which named agents are failing.

A failing agent rests for a while. Nothing probes it: its next real run shows whether it has recovered.
"""

import math
from pathlib import Path
from typing import Any

from ..errors import Warn
from ..local import state
from ..model.stamps import span
from .agents import Agent
from .config import Config

_OUTAGES_KEPT = 20


def path_of(config: Config) -> Path:
    """Return the path of `agents.state`, which lies beside the config file."""
    return config.path.with_name("agents.state")


def outage(config: Config, name: str, now: float) -> str | None:
    """Return a message that says why the agent must still rest, or None if it may run."""
    record = state.section(state.read(path_of(config)), name)
    remaining = state.number(record, "next_attempt") - now
    if record.get("state") != "failing" or remaining <= 0:
        return None
    until = f"in {span(int(remaining) + 1)}, or once {path_of(config)} is deleted"
    return f"the agent {name} is failing ({record.get('last_error')}); next try {until}"


def record(config: Config, agent: Agent, error: str | None, now: float, warn: Warn, until: float | None = None) -> None:
    """Record that a run of the agent failed with `error`, or worked if that is None.

    It then rests `until` that time, or else for its `probe_every`. A failure to write only warns, so that the result
    of the run is not lost.
    """
    if agent.name is None:
        return
    try:
        with state.editing(path_of(config)) as agents:
            # `section` adds a missing key, so it gets a copy: a healthy agent needs no record.
            before = state.section(dict(agents), agent.name)
            rest = math.ceil(until) - int(now) if until else agent.probe_every
            if after := _record_after_run(before, error, int(now), rest):
                agents[agent.name] = after
    except OSError as trouble:
        warn(f"cannot write {path_of(config)}: {trouble.strerror}")


def _record_after_run(before: dict[str, Any], error: str | None, now: int, rest: int) -> dict[str, Any] | None:
    """Return an agent's new record, or None if it was working and still is."""
    failing = before.get("state") == "failing"
    since = int(state.number(before, "failing_since") or now) if failing else now
    if error:
        return {**before, "state": "failing", "failing_since": since, "next_attempt": now + rest, "last_error": error}
    if not failing:
        return None
    recovery = {"failing_since": since, "recovered_at": now, "seconds": now - since}
    if before.get("last_error"):
        recovery["error"] = before["last_error"]
    earlier = before["recovered"] if isinstance(before.get("recovered"), list) else []
    return {"state": "ok", "recovered": [*earlier, recovery][-_OUTAGES_KEPT:]}
