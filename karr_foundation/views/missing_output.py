"""Tells a reader what is missing from an attempt's output, where the rest is, and how to get it."""

import shlex
import time
from collections.abc import Sequence

from ..execution.context import MachineContext
from ..hub.runlog import KEEP_DAYS, KEEP_RUNS
from ..model.output_pieces import HEAD, TAIL
from ..model.reporting.findings import command_line
from ..model.running import log_volumes
from ..model.words import PROGRAM, plural
from .output import Found, Wanted

_NEXT_TIME = "with `share_output: full` on the step, every clone could read all of it next time"


def explain(machine: MachineContext, wanted: Wanted, found: Found, options: Sequence[str] = ()) -> str | None:
    """Say what keeps `found` from being the whole output, if anything does. A suggested command gets the `options`."""
    step, record = wanted.step, wanted.record
    which = f"step {step.id}" if record.attempt == step.attempts else f"attempt {record.attempt} of step {step.id}"
    if found.extent == "all":
        return of_gaps(found)
    if record.attempt > step.attempts:
        return (
            f"there is no output of attempt {record.attempt}: step {step.id} has had {plural(step.attempts, 'attempt')}"
        )
    if record.no_command:
        return f"{which} has run no command"
    if not record.holder:
        return f"this machine has no output of attempt {record.attempt} of step {step.id}"
    if found.failure:
        return f"the shared output of {which} could not be fetched: {found.failure}"
    where, fetch = _where(machine, wanted), _how_to_fetch(machine, wanted, options)
    match found.extent:
        case "live":
            much = "this is what it has uploaded so far" if found.has_some else "it has uploaded nothing yet"
            return f"{which} still runs on {record.holder}, and {much}; --follow goes on from here"
        case "cut short":
            much = (
                "this is only what it had uploaded by then" if found.has_some else "the remote has none of its output"
            )
            return (
                f"{which} has left no result, and {much}. Any rest is {where}; its next tick there uploads that{fetch}"
            )
        case "log missing":
            return f"the log of {which}, of {record.log.size:,} bytes, {_why_missing(wanted)}. It is {where}{fetch}"
        case "end":
            return f"{which} shares only the end of its output. The rest is {where}; {_NEXT_TIME}{fetch}"
    return f"the output of {which} is {where}; {_NEXT_TIME}{fetch}"


def of_gaps(found: Found) -> str | None:
    """Say why a log, or live output, has gaps."""
    kept = f"a log keeps its first {HEAD // 2**20} MiB and its last {TAIL // 2**20} MiB"
    return f"{found.left_out:,} bytes in the middle are kept nowhere, since {kept}" if found.left_out else None


def _why_missing(wanted: Wanted) -> str:
    record, days = wanted.record, log_volumes.KEEP_DAYS
    if record.log.too_large:
        return f"is not shared, since it is larger than the `keep_output` of {record.holder}"
    if time.time() - int(record.log_at or 0) > days * 86400:
        return f"has expired on the remote, which keeps a log for {days} days"
    dropped = "or it was dropped, as for that machine's `keep_output`"
    return f"is not on the remote: {record.holder} has yet to upload it (`health` says once that has failed), {dropped}"


def _where(machine: MachineContext, wanted: Wanted) -> str:
    """Say what has become of output that this clone lacks. The words follow "is"."""
    holder, is_past = wanted.record.holder, wanted.chain.is_past
    if not wanted.record.is_by(machine.config.name):
        return f"in the clone that ran it, on {holder}" + (", unless that has pruned it" if is_past else "")
    if is_past:
        kept = f"by default a clone keeps output for {KEEP_DAYS} days, and for {KEEP_RUNS} chains of each name"
        return f"no longer kept, unless another clone on this machine ({holder}) ran it; {kept}"
    return f"in the clone that ran it if that is another one on this machine ({holder}), and otherwise gone"


def _how_to_fetch(machine: MachineContext, wanted: Wanted, options: Sequence[str]) -> str:
    """Return a sentence with the command that reads the output on its machine: by its worker, or else over ssh."""
    record, chain, hub = wanted.record, wanted.chain, machine.hub
    there = ["output", wanted.step.id, "--attempt", str(record.attempt), "--chain", str(chain.id), "--no-sync"]
    there += ["--name", chain.history_name] if chain.name and not chain.is_exec else []
    there += ["--on", record.machine_name] if hub.is_own else []
    worker = hub.machines.find(record.machine_name)
    if worker and worker.state(time.time()) == "alive" and not record.log.too_large:
        arguments = ["exec", "--on", worker.name, "--share-output", *["--sign"] * worker.trust, "--"]
        return f". To share it now, and print it: {command_line([*arguments, *PROGRAM.split(), *there], '', options)}"
    if record.is_by(machine.config.name):
        return f". In that clone, run: {command_line(there)}"
    remote_command = shlex.join(["ssh", "--", str(record.host), command_line(there)])
    return f". To fetch it, if that machine's config names its `hub`: {remote_command}"
