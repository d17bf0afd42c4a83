"""Decides on question steps with `approvers`, which only a signed answer releases, and on the steps after them."""

import time
from collections.abc import Sequence

from ...model import approvals
from ...model.chain import Chain
from ...model.question import Question, approval_ask, may_time_out, outlook
from ...model.record import replace
from ...model.running.attempt import Outcome
from ...model.step import Approval, Result, Step
from ..context import MachineContext
from .decisions import AskQuestion, Decision, Defer, Finish, ReadyStep


def asking(chain: Chain, step: Step, questions: Sequence[Question], why_again: str | None) -> AskQuestion:
    """Put the step's question, in place of any that it has asked before."""
    ask = replace(approval_ask(chain, step, time.time()), chain_name=chain.name, asked_again=why_again)
    return AskQuestion(ask, tuple(question for question in questions if question.ask.asked_in == step.id))


def settle(ready: ReadyStep, questions: Sequence[Question]) -> Decision:
    """Judge a step that has asked. An answer that does not count leads to a new question, which says why."""
    machine, chain, step, _, _ = ready
    own = [question for question in questions if question.ask.asked_in == step.id][-1]
    subject, seen = approvals.subject(chain, step), outlook(step, questions, time.time())
    if (own.ask.subject, own.ask.approvers) != (subject, step.approvers):
        return asking(chain, step, questions, f"what question #{own.id} was about has changed since")
    if seen.state == "waiting":
        return Defer(seen.detail, "left pending")
    if not own.reply:
        if seen.state == "failed" and may_time_out(step):
            return Finish(
                Outcome("failed", seen.detail, Result(outputs={"answer": str(seen.answer)})), tuple(questions)
            )
        return asking(chain, step, questions, f"question #{own.id} has had no signed answer")
    if not machine.config.approvers:
        return Defer(_cannot_verify(machine, step), "skipped")
    proof = Approval(question=own.id, answer=own.reply.answer, subject=subject, signature=own.reply.signature or "")
    if not (approver := machine.approver_of(step, proof)):
        return asking(chain, step, questions, f"the answer to question #{own.id} {_from_no_approver(machine, step)}")
    result = Result(outputs={"answer": own.reply.answer}, approval=proof)
    outcome = Outcome("done" if seen.state == "done" else "failed", f"{seen.detail}; signed by {approver}", result)
    return Finish(outcome, tuple(questions))


def holding(machine: MachineContext, chain: Chain, step: Step) -> Defer | None:
    """Defer a step unless each approval before it lets this machine run it. The hub's word for that is not enough."""
    if missing := approvals.first_missing(chain, step):
        return Defer(f"waits for a signed answer to the approval {missing.id}", "left pending")
    for approval in approvals.before(chain, step):
        if not machine.config.approvers:
            return Defer(_cannot_verify(machine, approval), "skipped")
        if not machine.approver_of(approval, approval.result.approval):
            why = _from_no_approver(machine, approval)
            return Defer(f"the approval {approval.id} {why}; `retry {approval.id}` asks for it again", "skipped")
    return None


def _cannot_verify(machine: MachineContext, approval: Step) -> str:
    return (
        f"{machine.config.name} has no `trust.approvers` in its config, so it cannot verify the approval {approval.id}"
    )


def _from_no_approver(machine: MachineContext, approval: Step) -> str:
    return f"is not signed with a key that {machine.config.name} knows for {' or '.join(approval.approvers)}"
