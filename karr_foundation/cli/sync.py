"""The command `sync`."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from ..errors import GitError
from ..execution.sharing.uploader import NOT_UPLOADED
from ..hub.restoring import Action, Restored, Settled
from ..model.words import listed, plural
from ..operations import rewinds
from .arguments import UsageError
from .context import Context

_ACTIONS: dict[Action, str] = {
    "revert": "as this clone knows it",
    "merge": "with what the remote has lost, and with what has been changed there since",
    "recreate": "anew, since the remote lacks it",
    "remove": "removed, since this clone knows it as gone",
    "leave": "not put back, since somebody has changed, cleared or removed it on the remote",
}


def sync(context: Context) -> int:
    restore, dry_run = context["--restore"], context["--dry-run"]
    if restore and context["--accept-remote"]:
        raise UsageError("give --restore or --accept-remote, not both", context.command)
    if dry_run and not restore:
        raise UsageError("--dry-run lists what --restore would put back, so give that too", context.command)
    settled = rewinds.settle(context.actor, restore=restore) if restore or context["--accept-remote"] else None
    try:
        published = 0 if dry_run else context.hub.sync()
    except GitError:
        if settled and settled.restored:
            context.warn("the restore is stored in this clone, and the next sync or tick here will publish it")
        raise
    url = context.hub.remote_url
    value: dict[str, Any] = {"remote": url, "published": published}
    if settled:
        value |= {"evidence": settled.evidence, "restored": [each._asdict() for each in settled.restored]}
        for line in _account(settled, restore=restore, dry_run=dry_run):
            context.say(line)
    if dry_run:
        return context.result(value, "This was a dry run; nothing was published.")
    context.machine.boards.publish_pending()
    if why := context.hub.audit.send_waiting():
        context.warn(f"entries of the audit still wait in this clone: {why}")
    context.machine.uploader.do_all(context.hub.forgotten_version, "restore" if restore else "sync")
    if why := context.machine.uploader.trouble():
        context.warn(f"{NOT_UPLOADED}: {why}")
    words = (
        f"In step with {url}; published {plural(published, 'ref')}" if url else "The hub has no remote named origin."
    )
    return context.result(value, words)


def _account(settled: Settled, *, restore: bool, dry_run: bool) -> Iterator[str]:
    """Yield the lines that say what has gone back, and what is done about it."""
    if not settled.evidence:
        yield "As far as this clone can tell, the remote has not gone back in time."
        return
    yield "The remote has gone back in time:"
    yield from (f"  {evidence}" for evidence in settled.evidence)
    if not restore:
        yield "Accepted the remote's state."
        return
    yield "Would put back:" if dry_run else "Put back:"
    for (kind, action), group in itertools.groupby(settled.restored, lambda each: (each.kind, each.action)):
        yield from (f"  {label}: {_ACTIONS[action]}" for label in _labels(kind, list(group)))


def _labels(kind: str, things: Sequence[Restored]) -> list[str]:
    """Name things of one kind. Each gets a line, but for the logs and the hub's own records, which share one."""
    if kind == "log":
        return [plural(len(things), "run log")]
    if kind == "other":
        return [listed(each.name for each in things)]
    if kind == "history":
        return [f"the history of {each.name or 'the default chain'}" for each in things]
    return [f"{kind} {each.name}" if each.name else "the default chain" for each in things]
