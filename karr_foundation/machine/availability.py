"""`agents.state`: which named agents are failing. The next real run is the only probe."""

from pathlib import Path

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
    return f"the agent {name} is failing ({record.get('last_error')}); next try in {span(int(rest) + 1)}"


def record(config: Config, agent: Agent, error: str | None, now: float) -> None:
    """Note how a run of the agent went."""
    if agent.name is None:
        return
    with state.editing(path_of(config)) as agents:
        before = state.section(dict(agents), agent.name)
        failing = before.get("state") == "failing"
        since = int(state.number(before, "failing_since") or now) if failing else int(now)
        if error:
            details = {"failing_since": since, "next_attempt": int(now) + agent.probe_every, "last_error": error}
            agents[agent.name] = {**before, "state": "failing", **details}
        elif failing:
            over = {"failing_since": since, "recovered_at": int(now), "seconds": int(now) - since}
            cause = {"error": before["last_error"]} if before.get("last_error") else {}
            earlier = before["recovered"] if isinstance(before.get("recovered"), list) else []
            agents[agent.name] = {"state": "ok", "recovered": [*earlier, over | cause][-_OUTAGES_KEPT:]}
