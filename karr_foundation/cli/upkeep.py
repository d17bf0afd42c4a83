"""The commands `prune`, `clear` and `schema`."""

import json

from ..documents import schema as schemas
from ..execution.upkeep import retention
from ..execution.upkeep.retention import Retention
from ..hub import folding, runlog
from ..model.words import listed, plural
from ..operations import clear as clearing
from . import own_jobs
from .arguments import UsageError
from .context import Context


def prune(context: Context) -> int:
    days, most = context.number("--keep-days"), context.number("--keep-runs")
    keep = Retention(runlog.KEEP_DAYS if days is None else days, runlog.KEEP_RUNS if most is None else most)
    context.hub.pull()
    runs, questions, trouble = retention.prune(context.machine, keep, by_clock=days is not None, thorough=True)
    if trouble:
        context.warn(trouble)
    folded = folding.fold_finished(context.hub, every_format=True)
    context.hub.sources.drop_all_but(context.hub.named_trees)
    context.machine.uploader.do_all(context.hub.forgotten_version, "prune")
    context.machine.housekeeper.do_all()
    words = f"Pruned {plural(len(runs), 'run')} and {plural(len(questions), 'question')}"
    words += f"; folded {listed(folded)}" if folded else ""
    return context.result({"runs": runs, "questions": questions, "folded": folded}, words)


def clear(context: Context) -> int:
    name, forget = context.name, context["--forget"]
    removed, had_history, request, sharing = clearing.clear(
        context.actor, name, force=context["--force"], forget=forget
    )
    result: dict[str, object] = {"name": name or None, "removed": removed}
    words = f"Cleared the chain: {plural(removed, 'ref')} removed" if removed else "There was no chain to clear."
    if forget:
        result["forgotten"] = bool(had_history or removed)
        if removed:
            words += ". Its history is forgotten too."
        else:
            words = (
                "Forgot the history; there was no chain to clear."
                if had_history
                else "There was no chain to clear, and no history to forget."
            )
    if sharing and not context.quiet:
        context.terminal.message(
            f"Each machine drops its shared logs of that name at its next tick. Those with logs: {listed(sharing, 20)}."
            " For one that will not tick again, use `machine forget`."
        )
    if request:
        asked = own_jobs.told(context, name, request, f"forget their runs of {name}")
        return context.result(result | {key: asked[key] for key in ("request", "machines", "expires")})
    return context.result(result, words)


def schema(context: Context) -> int:
    if context["NAME"] not in schemas.NAMES:
        raise UsageError(f"the schemas are: {', '.join(schemas.NAMES)}", context.command)
    context.terminal.block(json.dumps(schemas.load(context["NAME"]), indent=2))
    return 0
