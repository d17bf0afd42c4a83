"""Adds up a chain's agent runs, and holds them against its limits."""

import math
from collections.abc import Mapping
from typing import Any

from ..chain import Chain

SPENDING_LIMITS = ("cost_usd", "agent_runs")


def amount(limits: Mapping[str, Any], key: str) -> float | None:
    """Return one of the limits, if it is a positive number. The number of runs must be whole."""
    try:
        value = float(str(limits.get(key)))
    except ValueError:
        return None
    return value if math.isfinite(value) and value > 0 and (key == "cost_usd" or value.is_integer()) else None


def is_limited(chain: Chain) -> bool:
    return any(key in chain.header.limits for key in SPENDING_LIMITS)


def limit_reached(chain: Chain) -> str | None:
    """Say which limit lets no further agent start, if one does. A run that is under way counts, but has no cost yet."""
    if not is_limited(chain):
        return None
    runs = [run for step in chain.steps.values() for run in step.runs]
    count = len(runs) + sum(step.state == "running" and bool(step.claim.agent) for step in chain.steps.values())
    cost = round(sum(run.get("cost_usd", 0) for run in runs), 6)
    if (most := amount(chain.header.limits, "cost_usd")) and cost >= most:
        return f"its agents have cost ${cost:.2f}, and limits.cost_usd is {most:g}"
    if (most := amount(chain.header.limits, "agent_runs")) and count >= most:
        return f"its agents have run {count} times, and limits.agent_runs is {most:g}"
    return None
