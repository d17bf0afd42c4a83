"""The hub's namespace: its ref names, and how a ref that changed on both sides is merged."""

import re
import shlex
import time

from ..documents import checking
from ..documents.writer import dump
from ..errors import GitError, InvalidDocument, KarrError, Warn
from ..git import segments
from ..git.namespace import Layout, Namespace
from ..git.reconcile import Reconciliation, Refs
from ..git.repository import Git
from ..model import attempt, stamps
from ..model.step import ID, Step

LAYOUT = Layout(
    name="hub",
    shared="refs/karr-foundation/",
    mirror="refs/karr-local/foundation-remote/origin/",
    fetched="refs/karr-local/foundation-fetched/origin/",
    tombstones="refs/karr-local/foundation-deleted/",
    parked="refs/karr-local/foundation-conflict/origin/",
)
DEFAULT_CHAIN = "chain/"
NAMED_CHAINS = "chains/"
LOGS = "log/"
QUESTIONS = "questions/"
TURN = "planner/turn"
LOGGED_WANTS = "planner/logged"

_RECENT = 7 * 86400  # Well within the time for which run logs are kept.
_STEP = re.compile(r"(?:chain|chains/[^/]+)/step/(.+)")


def chain_prefix(name: str) -> str:
    if name and not (ID.fullmatch(name) and len(name) <= 200):
        raise KarrError(f"{checking.shown(name)} cannot name a chain: use letters, digits, - and _")
    return f"{NAMED_CHAINS}{name}/" if name else DEFAULT_CHAIN


def read_step(payload: bytes, name: str) -> Step:
    ref, step_id = LAYOUT.shared + name, name.rpartition("/")[2]
    fields = checking.stored(payload, ref, "step")
    if fields.setdefault("id", step_id) != step_id or not ID.fullmatch(step_id):
        raise InvalidDocument([f"{ref}: it holds the step {checking.shown(fields['id'])}"])
    for key in {"shell": ("repo", "command"), "ticket": ("repo", "ticket")}.get(fields["kind"], ()):
        if key not in fields:
            raise InvalidDocument([f"{ref}: '{key}' is missing"])
    return Step.of(fields)


class HubRefs(Namespace):
    def __init__(self, git: Git, warn: Warn) -> None:
        super().__init__(git, LAYOUT, warn)

    def pull(self) -> None:
        super().pull()
        if not self.remote and self._mirror:
            forget = f"git for-each-ref --format='delete %(refname)' {LAYOUT.mirror} | git update-ref --stdin"
            raise GitError(
                f"{self.git.directory} has shared its hub through `origin`, which is gone, and alone it could repeat "
                f"other machines' steps. Add that remote again; or, to leave the fleet, run there: {forget}"
            )

    def review(self, remote: Refs, plan: Reconciliation) -> Reconciliation:
        # `clear` leaves the logs and `prune` the chains, so an empty remote is a new or damaged one.
        recent = LOGS + stamps.stamp(time.time() - _RECENT)[:10]
        dropped = () if remote else plan.take
        if any(n.endswith("/meta") for n in dropped) and any(n.startswith(LOGS) and n >= recent for n in dropped):
            refspec = f"{LAYOUT.shared}*:{LAYOUT.shared}*"
            push = shlex.join(["git", "-C", str(self.git.directory), "push", "origin", refspec])
            raise GitError(
                "the remote has lost the whole hub, and a pull would delete this copy; "
                f"put it back from the clone that worked last, here with: {push}"
            )
        return plan

    def merge(self, name: str, ours: bytes, theirs: bytes) -> bytes | None:
        if name.startswith(LOGS):
            return segments.merge_lines(ours, theirs)
        if not _STEP.fullmatch(name):
            return None
        try:
            step = attempt.merged(read_step(ours, name), read_step(theirs, name))
        except InvalidDocument:
            return None
        return dump(step.fields) if step else None
