"""Makes the record of an agent's run, which is all that other clones know of it."""

from ....board.card import Card
from ....machine import agent_output
from ....machine.child import Exit
from ....machine.transcript import Transcript
from ....model.words import last_printed, storable
from ....model.work import AgentRun

_LONGEST = 4000
_LAST_LINES = 40


def of_run(verdict: str, ended: Exit, output: bytes, before: Card, after: Card | None, commits: list[str]) -> AgentRun:
    """Return the record of a run, given its card before and after it."""
    report = agent_output.report(output)
    turns, cost = (agent_output.figure(report, key) for key in ("turns", "cost_usd"))
    added = after.body.removeprefix(before.body) if after and after.body.startswith(before.body) else ""
    return AgentRun(
        verdict=verdict,
        turns=None if turns is None else int(turns),
        cost_usd=cost,
        seconds=round(ended.seconds, 2),
        commits=tuple(commits),
        note=_storable(added),
        message=_storable(_last_message(report, output)),
    )


def _last_message(report: agent_output.Report | None, output: bytes) -> str:
    """Return the text of the agent's report; or without one, the end of what it printed."""
    if report and isinstance(said := report.get("result"), str) and said.strip():
        return said
    transcript = Transcript()
    readable = transcript.feed(output) + transcript.feed(b"")
    return "\n".join(last_printed((readable or output).decode(errors="replace"), _LAST_LINES))


def _storable(text: str) -> str | None:
    return storable(text.strip()[-_LONGEST:]) or None
