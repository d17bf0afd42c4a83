"""Reads what an agent printed: its closing report, signs of provider trouble, and its readable text."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

# Each needs more than a keyword: a card about the network, or a diffstat of 403 lines, is no error.
_TROUBLE = {
    "rate limit": r"rate[ _-]limit(_error|ed\b| (exceeded|reached))|too many requests",
    "usage limit": r"(usage|session|weekly) limit (reached|exceeded)|(hit|reached) your (\w+ )?limit",
    "quota": r"quota (exceeded|exhausted)|exceeded your (current )?quota|insufficient_quota|credit balance is too low",
    "overloaded": r"overloaded_error|(api|server|model|service) (is )?(currently )?overloaded",
    "http error": r"\b(http(/[0-9.]+)?|api error|status code|error code)[ :=]+(401|403|429|5[0-9][0-9])\b",
    "bad api key": r"(invalid|incorrect|missing)[ _](x-)?api[ _-]key|authentication_error",
    "connection": r"\bE(CONNREFUSED|CONNRESET|NOTFOUND|AI_AGAIN)\b|connection (refused|reset by peer|timed out)"
    r"|could not resolve host|failure in name resolution",
}
_SUMMARY = {"turns": "num_turns", "duration": "duration_ms", "cost_usd": "total_cost_usd", "session": "session_id"}

Report = Mapping[str, Any]


def report(output: bytes) -> Report | None:
    """The last line, if it is a JSON object of type `result`."""
    found = _object(output.rstrip().rpartition(b"\n")[2])
    return found if found and found.get("type") == "result" else None


def ending(report: Report) -> str:
    if not report.get("is_error"):
        return "success"
    if report.get("api_error_status"):
        return f"api {report['api_error_status']}"
    if report.get("subtype") == "error_max_turns" or report.get("terminal_reason") == "max_turns":
        return "max turns"
    subtype = report.get("subtype")
    return str(subtype) if subtype and subtype != "success" else "error"  # `is_error` outranks the subtype.


def summary(report: Report) -> dict[str, Any]:
    return {"ended": ending(report), **{ours: report[theirs] for ours, theirs in _SUMMARY.items() if theirs in report}}


def common_error(report: Report | None, code: int) -> str | None:
    """Trouble with the agent rather than with the card, by its report and exit status."""
    ended = ending(report) if report else "success"
    if ended == "success":
        return f"exit={code}" if code else None
    return None if ended == "max turns" else ended


def trouble(output: bytes, literals: Sequence[str]) -> str | None:
    text = output.decode(errors="replace")
    patterns = _TROUBLE | {literal: re.escape(literal) for literal in literals if literal}
    return next((label for label, pattern in patterns.items() if re.search(pattern, text, re.IGNORECASE)), None)


class StreamText:
    """Reduces Claude Code's stream of JSON lines to the text that a person would read."""

    def __init__(self) -> None:
        self._partial = b""

    def feed(self, chunk: bytes) -> bytes:
        """An empty chunk ends the stream."""
        *lines, self._partial = (self._partial + chunk).split(b"\n")
        if self._partial and (not chunk or len(self._partial) > 2**22):
            lines, self._partial = [*lines, self._partial], b""
        return b"".join(map(_readable, lines))


def _readable(line: bytes) -> bytes:
    value: Any = _object(line)
    if value is None:
        return line + b"\n"
    if value.get("type") != "stream_event":
        return b"\n" if value.get("type") == "result" else b""
    for key in ("event", "delta", "text"):
        value = value.get(key) if isinstance(value, dict) else None
    return value.encode(errors="replace") if isinstance(value, str) else b""


def _object(line: bytes) -> dict[str, Any] | None:
    try:
        value = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None
