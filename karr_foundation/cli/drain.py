"""The command `drain`."""

import math
import os
from pathlib import Path
from typing import Any

from ..errors import KarrError
from ..model.words import listed, plural
from ..operations.drain import GROUP, Drain, boards_of_the_config, repo_name
from . import inputs, plan, tick
from .context import Context
from .tick_display import TickDisplay

_USUAL_NAME = "drain"


def drain(context: Context) -> int:
    context.actor.check_allowed(context.command)
    name, repos = context.name or _USUAL_NAME, _repos(context)
    limits = _given(cost_usd=context["--cost-usd"], agent_runs=context.number("--agent-runs", least=1))
    group = _given(
        for_each={"cards": repos, **_given(status=context.items("--status") or None)},
        max_parallel=context.number("--max-parallel", least=1),
        max_failures=context.number("--max-failures"),
        worktree=context["--worktree"] or None,
        verify=context["--verify"],
        share_output="full" if context["--share-output"] else None,
        fix_rounds=context.number("--fix-rounds"),
    )
    work = Drain(context.actor, name, group, _given(limits=limits or None), inputs.signer(context))
    if not (checked := work.plan()):
        return context.result({"chain": None, "name": name, "steps": []}, f"No card can be picked in {listed(repos)}.")
    cards = next(step for step in checked.steps if step.id == GROUP).group.items
    context.say(f"{plural(len(cards), 'card')}, in this order: {listed(cards, 30)}")
    if context["--dry-run"]:
        return context.result({"chain": None, "name": name, "steps": [step.fields for step in checked.steps]})
    display = TickDisplay(context, summaries=False)
    engine = tick.engine_for(context, display, name, math.inf, least_jobs=group.get("max_parallel", 1))
    plan.store(context, checked, name)
    return tick.run_to_the_end(context, display, name, lambda: work.run(engine, wait=context["--wait"]))


def _repos(context: Context) -> list[str]:
    """Return the repositories that are named, or else all of the config's that have a board."""
    machine = context.machine
    if named := context["REPO"]:
        is_name = {repo for repo in named if "/" not in repo and machine.config.directories_named(repo)}
        return [
            repo if repo in is_name or not os.path.isdir(repo) else repo_name(machine, Path(repo).resolve())
            for repo in named
        ]
    found = boards_of_the_config(machine)
    for board in filter(None, map(machine.boards.at, found)):
        board.pull()
    if not (repos := [repo_name(machine, path) for path in boards_of_the_config(machine)]):
        raise KarrError(
            f"no board is among the `dirs` and `scan` of {machine.config.path}; name a repository, such as ."
        )
    return repos


def _given(**fields: Any) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None}
