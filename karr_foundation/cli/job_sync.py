"""The command `job sync`."""

import collections

from ..execution.upkeep.own_files import warn_if_alone
from ..model.words import listed, tallied
from ..operations import job_sync, jobs
from ..operations.job_sync import SyncOptions
from . import inputs
from .context import Context
from .jobs import warn_if_still_going


def sync(context: Context) -> int:
    warn_if_alone(context.machine)
    flags = context["--prune"], context["--force"], inputs.signer(context)
    synced = job_sync.sync(
        context.actor, context["DIR"], SyncOptions(context["--from"] or "HEAD", context["--set"], *flags)
    )
    if context.is_talkative:
        context.terminal.table([(one.name, one.words) for one in synced.changes if one.kind != "same"], "  ")
        if synced.diff:
            context.terminal.block(synced.diff)
    if synced.left:
        context.warn(
            f"these jobs have left the folder, and still run until --prune removes them: {listed(synced.left, 50)}"
        )
    for change in (one for one in synced.changes if one.kind == "removed" and synced.is_written):
        warn_if_still_going(context, jobs.still_going(context.actor, change.name))
    counts = tallied(collections.Counter(change.kind for change in synced.changes)) or "no job"
    at = f"the set {synced.set_name} to commit {synced.source.commit[:12]}: {counts}"
    if context["--dry-run"]:
        return context.result(synced.plain(), f"Would sync {at}. Nothing was stored.")
    if synced.is_written:
        return context.result(synced.plain(), f"Synced {at}")
    return context.result(
        synced.plain(), f"The set {synced.set_name} is at commit {synced.source.commit[:12]} already."
    )
