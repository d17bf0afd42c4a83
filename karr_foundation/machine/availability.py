"""`agents.state`: which named agents are failing. The next real run is the only probe."""

from pathlib import Path
from typing import Any

from ..errors import Warn
from ..model.stamps import span
from . import state
from .agents import Agent
from .config import Config

_OUTAGES_KEPT = 20


def path_of(config: Config) -> Path:
    return config.path.with_name("agents.state")


def outage(config: Config, name: str, now: float) -> str | None:
    """Why the agent may not run yet."""
    record = state.section(state.read(path_of(config)), name)
    rest = state.number(record, "next_attempt") - now
    if record.get("state") != "failing" or rest <= 0:
        return None
    until = f"in {span(int(rest) + 1)}, or once {path_of(config)} is deleted"
    return f"the agent {name} is failing ({record.get('last_error')}); next try {until}"


def record(config: Config, agent: Agent, error: str | None, now: float, warn: Warn) -> None:
    """Note how a run of the agent went. The run stands even if that fails."""
    if agent.name is None:
        return
    try:
        with state.editing(path_of(config)) as agents:
            if after := _changed(state.section(dict(agents), agent.name), error, int(now), agent.probe_every):
                agents[agent.name] = after
    except OSError as trouble:
        warn(f"cannot write {path_of(config)}: {trouble.strerror}")


def _changed(before: dict[str, Any], error: str | None, now: int, rest: int) -> dict[str, Any] | None:
    failing = before.get("state") == "failing"
    since = int(state.number(before, "failing_since") or now) if failing else now
    if error:
        return {**before, "state": "failing", "failing_since": since, "next_attempt": now + rest, "last_error": error}
    if not failing:
        return None
    over = {"failing_since": since, "recovered_at": now, "seconds": now - since}
    cause = {"error": before["last_error"]} if before.get("last_error") else {}
    earlier = before["recovered"] if isinstance(before.get("recovered"), list) else []
    return {"state": "ok", "recovered": [*earlier, over | cause][-_OUTAGES_KEPT:]}
