"""Says what a signed approval covers, and which steps must wait for it. Signatures are checked in `machine/`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from . import graph
from .canonical import canonical_json, digest
from .step import Step

if TYPE_CHECKING:
    from .chain import Chain


class ApprovalIndex(NamedTuple):
    """Holds what follows from the plans of a chain's steps, so that it is worked out once and not for each step."""

    before: Mapping[str, tuple[str, ...]] = {}
    """The approvals that each step waits for, however far upstream they are. Steps with `when` wait for none."""
    plans: Mapping[str, str] = {}
    """For each approval, a hash of its own plan and the plans of all steps after it."""

    @classmethod
    def of(cls, steps: Mapping[str, Step]) -> "ApprovalIndex":
        if not (approvals := sorted(step.id for step in steps.values() if step.approvers)):
            return cls()
        dependents, hashes = graph.dependents(steps.values()), {id: digest(step.plan) for id, step in steps.items()}
        cleanups = {step.id for step in steps.values() if step.is_cleanup}
        before: dict[str, list[str]] = {}
        plans = {}
        for approval in approvals:
            later = graph.reached([approval], lambda id: dependents.get(id, ()))
            plans[approval] = digest([hashes[id] for id in (approval, *sorted(later))])
            for id in later:
                # All steps of a group with `when` belong to the clean-up, though only its first ones have the key.
                if cleanups.isdisjoint((id, steps[id].member.group)):
                    before.setdefault(id, []).append(approval)
        return cls({id: tuple(ids) for id, ids in before.items()}, plans)


def before(chain: "Chain", step: Step) -> list[Step]:
    """Return the approvals that must hold before a step may run."""
    return [chain.steps[id] for id in chain.progress.approvals.before.get(step.id, ())]


def _inputs(chain: "Chain", approval: Step) -> dict[str, dict[str, str]]:
    """Return the outputs of each need of an approval, and of each step of a group that it needs."""
    needs = [chain.steps[id] for id in approval.needs if id in chain.steps]
    needs += [member for need in needs if need.is_group for member in chain.members(need)]
    return {need.id: dict(need.result.outputs) for need in needs if need.state != "pending" and need.result.outputs}


def subject(chain: "Chain", approval: Step) -> str:
    """Return a hash of all that an approver agrees to. If it changes, the approval is asked for again."""
    about = {"name": chain.name, "chain": chain.id, "step": approval.id, "source": chain.header.source.fields}
    values = {"params": dict(chain.header.params), "inputs": _inputs(chain, approval)}
    return digest({**about, **values, "plans": chain.progress.approvals.plans[approval.id]})


def signed_text(subject: str, question: int, answer: str) -> bytes:
    """Return the bytes that an approver signs. A question's number is never used again, so it stands for one asking."""
    return canonical_json({"answer": answer, "question": question, "subject": subject})


def why_void(chain: "Chain", approval: Step) -> str | None:
    """Say why an approval that is marked as done releases nothing, whoever may have signed it."""
    proof = approval.result.approval
    if not proof.signature or proof.answer not in approval.expect:
        return "it was marked as done without a signed answer that releases it"
    if approval.result.outputs != {"answer": proof.answer}:  # Later steps read the output, and their `if` may test it.
        return "its output is not the answer that was signed"
    if proof.subject != subject(chain, approval):
        return f"what was approved in question #{proof.question} has changed since"
    return None


def first_missing(chain: "Chain", step: Step) -> Step | None:
    """Return an approval before a step that is not done, or is void."""
    return next((one for one in before(chain, step) if one.state != "done" or why_void(chain, one)), None)


def to_ask_again(chain: "Chain") -> dict[str, str]:
    """Return each approval that is done but void, and that a step still waits for, with the reason."""
    before = chain.progress.approvals.before
    waiting = (step for step in map(chain.steps.__getitem__, before) if step.state == "pending")
    needed = {id for step in waiting if not chain.progress.can_never_run(step) for id in before[step.id]}
    done = (chain.steps[id] for id in sorted(needed) if chain.steps[id].state == "done")
    return {approval.id: why for approval in done if (why := why_void(chain, approval))}
