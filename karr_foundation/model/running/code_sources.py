"""Finds the earlier steps whose commits a step must work on."""

import re
from collections.abc import Callable

from ..chain import Chain
from ..step import Step

_COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")


def commit_of(step: Step) -> str | None:
    """Return the commit that a step has left. For a step that was planned as done, it comes from the outputs."""
    commit = step.result.outputs.get("commit") if step.result.skipped or not step.work else step.work.commit
    return commit if step.leaves_code and commit and _COMMIT.fullmatch(commit) else None


def sources(chain: Chain, step: Step, is_same_repo: Callable[[Step], bool]) -> list[Step]:
    """Return the nearest done steps before this one that have left work in its repository.

    A step without a worktree ignores steps with a worktree, since their work is on a branch and not in the checkout.
    """
    found, queue = [], list(reversed(step.needs)) if chain.progress.has_code else []
    seen = set(queue)
    while queue:
        if not (need := chain.steps.get(queue.pop())):
            continue
        has_left_work = need.state == "done" and (commit_of(need) or (need.work.where and not need.result.skipped))
        if has_left_work and (step.worktree or not need.worktree) and is_same_repo(need):
            found.append(need)
        else:
            queue += [id for id in reversed(need.needs) if id not in seen]
            seen.update(need.needs)
    return found


def constraint(chain: Chain, step: Step) -> str | None:
    """Say why a ready step can run only in certain checkouts, if the hub shows a reason."""
    if step.work.where and step.work.phase != "agent":
        return f"its work so far is in {step.work.where}"
    for source in (s for s in sources(chain, step, lambda need: need.repo == step.repo) if not s.worktree):
        if commit := commit_of(source):
            made = f"which step {source.id} made on {source.claim.holder or 'another machine'}"
            return f"it needs a checkout that holds the commit {commit[:12]}, {made}"
        return f"step {source.id} has left its changes uncommitted in {source.work.where}"
    return None
