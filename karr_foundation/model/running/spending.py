"""Adds up a chain's agent runs, and compares them with its limits."""

from ..chain import Chain


def limit_reached(chain: Chain) -> str | None:
    """Say which limit keeps further agents from starting, if any. A run in progress counts, but has no cost yet."""
    limits = chain.header.limits
    if not limits.spending:
        return None
    runs = [run for step in chain.steps.values() for run in step.runs]
    count = len(runs) + sum(step.state == "running" and bool(step.claim.agent) for step in chain.steps.values())
    cost = round(sum(run.get("cost_usd", 0) for run in runs), 6)
    if (most := limits.cost_usd) and cost >= most:
        return f"its agents have cost ${cost:.2f}, and limits.cost_usd is {most:g}"
    if (most := limits.agent_runs) and count >= most:
        return f"its agents have run {count} times, and limits.agent_runs is {most:g}"
    return None
