"""The hub's namespace: its ref names, and how a ref that changed on both sides is merged."""

import re

from ..documents import checking
from ..documents.writer import dump
from ..errors import InvalidDocument, KarrError, Warn
from ..git import segments
from ..git.namespace import Layout, Namespace
from ..git.repository import Git
from ..model import attempt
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
