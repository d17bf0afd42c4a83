"""The command `drain`."""

import math
import os
from pathlib import Path
from typing import Any

from ..errors import KarrError
from ..model.card_names import card_of, short_card
from ..model.words import listed, plural, shortened
from ..operations.drain import GROUP, Drain, boards_of_the_config, repo_name
from ..views.report import AgentReport
from . import inputs, plan, report, tick
from .arguments import UsageError
from .context import Context
from .tick_display import TickDisplay

_USUAL_NAME = "drain"
_MOST_LISTED = 30


def drain(context: Context) -> int:
    context.actor.check_allowed(context.command)
    if context["--setup"] and not context["--worktree"]:
        raise UsageError("--setup goes with --worktree", context.command)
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
        setup=context["--setup"],
        protect=context.items("--protect") or None,
        allow_empty=context["--allow-empty"] or None,
    )
    work = Drain(context.actor, name, group, _given(limits=limits or None), inputs.signer(context))
    if not (checked := work.plan()):
        return context.result({"chain": None, "name": name, "steps": []}, f"No card can be picked in {listed(repos)}.")
    cards = next(step for step in checked.steps if step.id == GROUP).group.items
    context.say(f"{plural(len(cards), 'card')}, in this order: {listed(map(short_card, cards), _MOST_LISTED)}")
    for item in cards[:_MOST_LISTED]:
        context.say(f"  {short_card(item)}  {shortened(_title(context, item), 80)}")
    if context["--dry-run"]:
        return context.result({"chain": None, "name": name, "steps": [step.fields for step in checked.steps]})
    display = TickDisplay(context, summaries=False)
    engine = tick.engine_for(context, display, name, math.inf, least_jobs=group.get("max_parallel", 1))
    plan.store(context, checked, name)
    code = tick.run_to_the_end(context, display, name, lambda: work.run(engine, wait=context["--wait"]))
    found = AgentReport.of_chains([context.hub.chain(name)], 0)
    if found.cards and not (context.json or context.quiet or context.machine.stop):
        report.print_report(context, found, "This drain")
    return code


def _title(context: Context, item: str) -> str:
    repo, number = card_of(item)
    board = context.machine.boards.at(context.machine.directory(repo))
    return card.text("title") if board and (card := board.card(number)) else ""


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
