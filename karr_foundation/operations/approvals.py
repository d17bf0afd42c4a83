"""Signs the answer to a question with `approvers`, once it is certain that the question shows what gets signed."""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..errors import KarrError
from ..machine.trust import APPROVALS, Signer
from ..model import approvals, graph
from ..model.chain import Chain
from ..model.question import Question, approval_ask
from ..model.step import Approval, Step
from .actor import Actor


class Covered(NamedTuple):
    """All that an approver is about to sign."""

    chain: Chain
    step: Step
    later: Sequence[Step]


def signature(actor: Actor, question: Question, answer: str, signer: Signer, show: Callable[[Covered], None]) -> str:
    """Return the signature for an answer. `show` is called first, since signing may ask for a passphrase."""
    chain, step = _asker(actor, question)
    later = {id: chain.steps[id] for id in graph.downstream(chain.steps, [step.id])}
    show(Covered(chain, step, graph.in_running_order(later)))
    subject = approvals.subject(chain, step)
    (signed,) = signer.sign([approvals.signed_text(subject, question.id, answer)], APPROVALS)
    proof, machine = Approval(question=question.id, answer=answer, subject=subject, signature=signed), actor.machine
    if machine.config.approvers and not machine.approver_of(step, proof):
        who = " or ".join(step.approvers)
        raise KarrError(f"{machine.config.approvers} does not have your key for {who}; nothing was stored")
    return signed


def _asker(actor: Actor, question: Question) -> tuple[Chain, Step]:
    """Return the step that has asked. Any pusher can write a question, so it is compared with what the step asks."""
    chain, about = actor.hub.chain(question.chain_name), f"question #{question.id}"
    step = chain.steps.get(question.ask.step or "")
    if not (step and step.approvers and step.state == "pending" and question.counts_for(chain.id)):
        raise KarrError(f"no step waits for {about} any more")
    if why := chain.fault or actor.machine.distrust(chain):
        raise KarrError(f"{chain.label} cannot be approved: {why}")
    ask, expected = question.ask, approval_ask(chain, step, time.time())
    if ask.subject != expected.subject:
        raise KarrError(f"what {about} was about has changed since; the next tick asks again")
    if (ask.question, ask.context, ask.options) != (expected.question, expected.context, expected.options):
        raise KarrError(f"{about} does not say what the step {step.id} asks; `retry {step.id}` asks it anew")
    return chain, step
