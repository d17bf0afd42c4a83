"""Question steps. Each asks its own question, if any, and waits until all questions that name the step are answered."""

import time

from ...model.question import background, on_step, outlook, own_ask
from ...model.record import replace
from ...model.running.attempt import Outcome
from ...model.step import Result
from . import approval, facts
from .decisions import AskQuestion, Decision, Defer, Finish, GoStale, ReadyStep


def consider(ready: ReadyStep) -> Decision:
    """Ask the step's own question, or finish the step if all questions on it are answered."""
    machine, chain, step, _, _ = ready
    if failure := facts.precheck_failure_without_command(ready):
        return GoStale(failure)
    questions = on_step(machine.questions(), chain, step.id)
    if step.has_yet_to_ask and step.approvers:
        return approval.asking(chain, step, questions, step.detail or None)
    if step.has_yet_to_ask:
        ask = replace(own_ask(step, time.time(), background(chain, step)), chain_name=chain.name)
        return AskQuestion(ask, tuple(question for question in questions if question.ask.asked_in == step.id))
    if step.ask and not any(question.ask.asked_in == step.id for question in questions):
        if not ready.locks.probing:
            machine.hub.pull()  # A fetch in mid-push can see the updated step without its question.
            questions = on_step(machine.questions(), chain, step.id)
        if not any(question.ask.asked_in == step.id for question in questions):
            return GoStale("its question has been withdrawn")
    if step.approvers and step.ask:
        return approval.settle(ready, questions)
    seen = outlook(step, questions, time.time())
    if seen.state == "missing":
        return GoStale(seen.detail)
    if seen.state == "waiting":
        return Defer(seen.detail, "left pending")
    return Finish(Outcome(seen.state, seen.detail, Result(outputs={"answer": str(seen.answer)})), tuple(questions))
