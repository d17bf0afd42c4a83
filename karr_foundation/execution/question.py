"""Question steps. They resolve what somebody has asked, and never ask."""

import time

from ..model.attempt import Outcome
from ..model.chain import Chain
from ..model.question import on_step, outlook
from ..model.step import Step
from .site import Site
from .verdicts import Leave, Settle, Stale


def consider(site: Site, chain: Chain, step: Step) -> Leave | Stale | Settle:
    questions = on_step(site.hub.mailbox.all(), chain, step.id)
    seen = outlook(step, questions, time.time())
    if seen.verdict == "missing":
        return Stale(seen.detail)
    if seen.verdict == "waiting":
        return Leave(seen.detail, "left pending")
    return Settle(Outcome(seen.verdict, seen.detail, {"outputs": {"answer": seen.answer}}), tuple(questions))
