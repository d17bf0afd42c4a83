"""The `machine` and `pool` commands."""

import re
import time

from ..documents.checking import suggestion
from ..hub.pool_places import PlaceView, places
from ..model.fleet import MachineView
from ..model.stamps import span
from ..model.step import StepAddress
from ..model.words import listed
from ..operations import fleet as operations
from ..views import fleet
from .arguments import UsageError
from .context import Context
from .terminal import Part, titles


def list_machines(context: Context) -> int:
    context.refresh()
    views = fleet.machine_views(context.hub, time.time())
    for warning in (*context.hub.machines.broken(), *(f"{v.record.name}: {p}" for v in views for p in v.problems)):
        context.warn(warning)
    if context.json:
        return context.result([view.plain() for view in views])
    if not views:
        context.say(f"No machine is known. Each appears once it runs: {context.command_line(['work'])}")
        return 0
    context.terminal.table(
        [titles("MACHINE", "STATE", "SEEN", "VERSION", "LABELS", "RUNNING"), *map(_machine_row, views)]
    )
    return 0


def pause(context: Context) -> int:
    seconds, name, hub = context.seconds("--for"), _machine_name(context), context.hub
    record = operations.pause_machine(context.actor, name, seconds)
    if not record.seen:
        hint = suggestion(name, (other.name for other in hub.machines.all() if other.seen))
        context.warn(f"no worker is called {name}, so this holds only a machine of that name that runs `chain`{hint}")
    running = [s.id for chain in hub.live_chains() for s in chain.having("running") if s.claim.is_by(name)]
    words = f"{record.name} is {record.pause_words()}" + (f"; still running: {listed(running)}" if running else "")
    return context.result({"name": record.name, "paused_until": record.paused_until, "running": running}, words)


def resume(context: Context) -> int:
    was_paused = operations.resume_machine(context.actor, name := _machine_name(context))
    return context.result({"name": name}, f"Resumed {name}" if was_paused else f"{name} was not paused")


def forget(context: Context) -> int:
    failed, unsettled = operations.forget_machine(context.actor, name := _machine_name(context))
    for chain, step in unsettled:
        then = context.command_line(["status"], chain)
        context.warn(
            f"step {step} may still be running there, and holds its chain until it is retried or skipped: {then}"
        )
    words = f"Forgot {name}; if its worker still runs, it comes back"
    words += f". Failed the steps that were tied to it: {listed(map(_step_words, failed))}" if failed else ""
    return context.result({"name": name, "failed": [{"name": n or None, "step": step} for n, step in failed]}, words)


def list_pools(context: Context) -> int:
    context.refresh()
    hub = context.hub
    for why in hub.pools.broken().values():
        context.warn(why)
    pools = {name: list(places(hub, name)) for name in hub.pools.all()}
    if context.json:
        return context.result([{"name": name, "holders": list(map(_place_json, held))} for name, held in pools.items()])
    rows: list[list[Part]] = []
    for name, held in pools.items():
        rows += [
            [name, f"{len(held)} of {p.holder.size}", str(p.holder), p.holder.since, ("orphan" * p.is_orphan, "red")]
            for p in held
        ] or [[name, "free"]]
    if not rows:
        context.say("No pool has been used yet.")
    context.terminal.table(rows)
    return 0


def free_pool(context: Context) -> int:
    name = context["NAME"].lower()
    chosen, freed = operations.free_pool(context.actor, name, force=context["--force"])
    words = f"Freed the place of {listed(map(str, freed))}" if freed else f"The pool {name} is free"
    return context.result({"name": name, "freed": list(map(_place_json, chosen))}, words)


def _machine_name(context: Context) -> str:
    name: str = context["NAME"]
    if not 0 < len(name) <= 64 or re.search(r"[\x00-\x1f\x7f\ud800-\udfff]", name):
        raise UsageError("a machine's name is one line of 1 to 64 characters", context.command)
    return name


def _machine_row(view: MachineView) -> list[Part]:
    record = view.record
    own = {record.name, record.host, (record.host or "").partition(".")[0]}
    notes = [listed(map(_step_words, view.running))]
    notes += [record.pause_words()] if view.is_paused else []
    return [
        record.name,
        (view.state, {"alive": "green", "silent": "red", "paused": "yellow"}[view.state]),
        "never" if view.age is None else f"{span(int(view.age))} ago",
        record.version or "",
        ",".join(label for label in record.labels if label not in own),
        "; ".join(filter(None, notes)),
    ]


def _step_words(address: StepAddress) -> str:
    return f"{address.name}/{address.step}" if address.name else address.step


def _place_json(place: PlaceView) -> dict[str, object]:
    return {**place.holder._asdict(), "name": place.holder.name or None, "orphan": place.is_orphan}
