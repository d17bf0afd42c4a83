"""Adds up a chain's agent runs, and compares them with its limits."""

from ..chain import Chain
from ..record import replace
from ..step import Step
from ..work import AgentRun


def limit_reached(chain: Chain) -> str | None:
    """Say which limit keeps further agents from starting, if any. A run in progress counts, but has no cost yet."""
    limits = chain.header.limits
    if not limits.spending:
        return None
    if why := cost_limit_reached(chain):
        return why
    count = sum(len(step.agent_runs) for step in chain.steps.values())
    count += sum(step.state == "running" and bool(step.claim.agent) for step in chain.steps.values())
    if (most := limits.agent_runs) and count >= most:
        return f"its agents have run {count} times, and limits.agent_runs is {most:g}"
    return None


def cost_limit_reached(chain: Chain) -> str | None:
    """Say that the chain's agents and its coordinator have cost as much as they may, if they have."""
    if not (most := chain.header.limits.cost_usd):
        return None
    cost = round(sum(run.get("cost_usd", 0) for step in chain.steps.values() for run in step.runs), 6)
    return f"its agents have cost ${cost:.2f}, and limits.cost_usd is {most:g}" if cost >= most else None


def charged(chain: Chain, wanted: str | None, call: AgentRun) -> Step | None:
    """Return a step with a call of the coordinator added to its runs: the `wanted` one, or another that is at rest."""
    steps = sorted(chain.steps.values(), key=lambda step: (step.state == "running", step.id != wanted))
    return replace(steps[0], runs=(*steps[0].runs, call.fields)) if steps else None
