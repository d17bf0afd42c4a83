"""Why a step is not done, as far as the hub alone can tell, and the command that would move it."""

from collections.abc import Sequence
from typing import NamedTuple

from . import stamps
from .chain import Chain
from .question import Question, on_step, outlook
from .step import Step
from .words import listed


class Reason(NamedTuple):
    text: str
    fix: tuple[str, ...] = ()
    """The arguments of a command, less `--name`."""


def retry_wait(step: Step, now: float) -> float:
    """Seconds until a waiting retry is due."""
    return max(0.0, (stamps.seconds(step.get("not_before")) or 0) - now)


def reason(chain: Chain, step: Step, questions: Sequence[Question], now: float) -> Reason | None:
    """None for a step that is done, and for a ready one that only waits for a machine."""
    if step.state == "done":
        return None
    if step.state == "running":
        return _running(step)
    if step.state != "pending":
        return Reason(step.detail or step.state, _mend(chain, step, questions))
    if chain.fault:
        return Reason(chain.fault, ("sync",))
    if chain.progress.can_never_run(step.id):
        return Reason(f"blocked by {listed(chain.progress.dead_needs(step))}")
    if step.id not in chain.progress.ready:
        return Reason(f"waits for {listed(chain.progress.awaited(step))}")
    if chain.paused:
        return Reason(f"paused by {chain.header['paused']}", ("resume",))
    if wait := retry_wait(step, now):
        return Reason(f"{step.detail}; due in {stamps.span(int(wait) + 1)}", ("retry", step.id))
    if step.kind == "question":
        return _question(step, on_step(questions, chain, step.id), now)
    if step.kind not in ("shell", "ticket"):
        return Reason("waits for a new plan", ("plan", "FILE"))
    return None


def _running(step: Step) -> Reason:
    if not step.claim.get("lease"):
        return Reason("running without a lease, as Perl karr does", ("retry", step.id, "--force"))
    if step.get("cancel"):
        return Reason(f"cancelled by {step.get('cancel')}; waits for {step.claim.get('host')} to stop it")
    return Reason(f"running on {step.claim.get('host')}, pid {step.claim.get('pid')}")


def _question(step: Step, questions: Sequence[Question], now: float) -> Reason:
    seen = outlook(step, questions, now)
    if seen.verdict == "missing":
        return Reason(seen.detail, ("ask", "QUESTION", "--step", step.id))
    if waiting := [question for question in questions if question.answer(now) is None]:
        choices = [answer for answer in waiting[0].ask.get("options", ()) if answer in step.get("expect", ())]
        answer = (choices or step.get("expect") or ["ANSWER"])[0]
        return Reason(seen.detail, ("answer", str(waiting[0].id), *["--"] * answer.startswith("-"), answer))
    return Reason(f"{seen.detail}; the next tick settles it", ("chain",))


def _mend(chain: Chain, step: Step, questions: Sequence[Question]) -> tuple[str, ...]:
    if step.kind != "question" or on_step(questions, chain, step.id):
        return ("retry", step.id)
    # Its question is spent or was never asked, so a bare retry would only go stale.
    for question in reversed(questions):
        asker = question.ask.get("asked_in")
        if question.ask.get("chain") == chain.id and question.ask.get("step") == step.id and asker in step.needs:
            return ("retry", str(asker), "--downstream")
    return ("ask", "QUESTION", "--step", step.id)
