"""Why a step is not done, as far as the hub alone can tell, and the command that would move it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from . import graph, stamps, steering
from .chain import Chain
from .question import Question, on_step, outlook
from .step import Step
from .words import listed

_CAUSES = 3  # Failures that are named for one blocked step.


class Reason(NamedTuple):
    text: str
    fix: tuple[str, ...] = ()
    """The arguments of a command, less `--name`."""
    then: tuple[str, ...] = ()
    """A second command, which must follow the first."""
    heading: str = "To move on"
    """When the fix is the thing to do."""


class Fallout(NamedTuple):
    causes: Mapping[str, Sequence[str]]
    """For each step behind a failed or stale one, however far behind, the first few of those."""
    set_ups: Mapping[str, Sequence[str]]
    cleanups: Mapping[str, Sequence[str]]
    """For each failed or stale step, the clean-ups that have run after it. A retry needs them and their set-ups."""


def retry_wait(step: Step, now: float) -> float:
    """Seconds until a waiting retry is due."""
    return max(0.0, (stamps.seconds(step.get("not_before")) or 0) - now)


def fallout_of(chain: Chain) -> Fallout:
    causes = {step.id: [step.id] for step in chain.having("failed", "stale")}
    set_ups: dict[str, list[str]] = {}
    cleanups: dict[str, list[str]] = {}
    for step in graph.in_running_order(chain.steps) if causes else ():
        if step.id not in causes:
            behind = (cause for need in chain.progress.dead_needs(step) for cause in causes.get(need, ()))
            causes[step.id] = list(dict.fromkeys(behind))[: _CAUSES + 1]
            if step.is_cleanup and step.state == "done" and "exit" in step.result:
                undone = steering.undone_by(chain, step)
                for cause in causes[step.id]:
                    set_ups.setdefault(cause, []).extend(undone)
                    cleanups.setdefault(cause, []).append(step.id)
    return Fallout(causes, set_ups, cleanups)


def reason(chain: Chain, step: Step, questions: Sequence[Question], now: float, fallout: Fallout) -> Reason | None:
    """None for a step that is done, and for a ready one that only waits for a machine."""
    if step.state == "done":
        return None
    if step.state == "running":
        return _running(step)
    if step.state != "pending":
        return _mend(chain, step, questions, fallout, step.detail or step.state)
    if chain.fault:
        return Reason(chain.fault, ("plan", "FILE"))
    if chain.progress.can_never_run(step.id):
        ended = [chain.steps[cause] for cause in fallout.causes[step.id] or chain.progress.dead_needs(step)]
        names = ", ".join(f"{cause.id} ({cause.state})" for cause in ended[:_CAUSES])
        more = " and more" if len(ended) > _CAUSES else ""
        return _mend(chain, ended[0], questions, fallout, f"blocked by {names}{more}")
    if step.id not in chain.progress.ready:
        return Reason(f"waits for {listed(chain.progress.awaited(step))}")
    if chain.paused:
        return Reason(f"paused by {chain.header['paused']}", ("resume",))
    if wait := retry_wait(step, now):
        return Reason(f"{step.detail}; due in {stamps.span(int(wait) + 1)}", ("retry", step.id))
    if step.kind == "question":
        asked = on_step(questions, chain, step.id)
        if not asked:
            return Reason(outlook(step, asked, now).detail, asking(chain, step, questions))
        return _question(step, asked, now)
    if step.wants_a_plan:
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
    if waiting := [question for question in questions if question.answer(now) is None]:
        options = waiting[0].ask.get("options", ())
        releasing = step.get("expect") or options or ["ANSWER"]
        offered = [answer for answer in releasing if answer in options or not options]
        fix = ("answer", str(waiting[0].id), *["--force"] * (not offered), *_literal((offered or releasing)[0]))
        return Reason(seen.detail + (f" [{'/'.join(options)}]" if options and len(waiting) == 1 else ""), fix)
    return Reason(f"{seen.detail}; the next tick settles it", ("chain",))


def asking(chain: Chain, step: Step, questions: Sequence[Question]) -> tuple[str, ...]:
    """The `ask` that puts the step's last question again, or a plain one if this chain never had any."""
    for ask in (question.ask for question in reversed(questions) if question.chain_name == chain.name):
        ours = ask["chain"] == chain.id if "chain" in ask else ask.get("spent", "") >= chain.header.get("created", "")
        if ours and ask.get("step") == step.id:
            options = ask.get("options", ())
            # An option with a comma cannot be spelled on the command line; any answer is then allowed.
            terms = ["--options", ",".join(options)] if options and "," not in "".join(options) else []
            terms += ["--context", ask["context"]] if "context" in ask else []
            return ("ask", "--step", step.id, *terms, *_literal(ask["question"]))
    return ("ask", "--step", step.id, f"Go on with {step.id}?")


def _mend(chain: Chain, step: Step, questions: Sequence[Question], fallout: Fallout, text: str) -> Reason:
    again = dict.fromkeys([*fallout.set_ups.get(step.id, ()), step.id, *fallout.cleanups.get(step.id, ())])
    retry = ("retry", *again)
    if step.kind != "question" or on_step(questions, chain, step.id):
        return Reason(text, retry)
    own = [question for question in questions if "step" in question.ask and question.ask.get("chain") == chain.id]
    if any(question.ask["step"] == step.id and question.ask.get("asked_in") in again for question in own):
        return Reason(text, retry)
    for stray in (question for question in own if step.state == "stale" and question.ask["step"] not in chain.steps):
        text += f"; question #{stray.id} names {stray.ask['step']}, which is not in this chain"
    # Its question is spent or was never asked, so a bare retry would only go stale.
    return Reason(text, asking(chain, step, questions), retry)


def _literal(text: str) -> tuple[str, ...]:
    return ("--", text) if text.startswith("-") else (text,)
