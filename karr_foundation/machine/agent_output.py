"""Reads what an agent printed: its closing report, and signs of trouble with its provider or its card."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

# Each pattern needs more than a keyword: a card about the network, or a diffstat of 403 lines, is no error.
_TROUBLE_PATTERNS = {
    "rate limit": r"rate[ _-]limit(_error|ed\b| (exceeded|reached))|too many requests",
    "usage limit": r"(usage|session|weekly|hour)[ _]limit[ _](reached|exceeded)|(hit|reached) your (\w+ )?limit",
    "quota": r"quota (exceeded|exhausted)|exceeded your (current )?quota|insufficient_quota|credit balance is too low",
    "overloaded": r"overloaded_error|(api|server|model|service) (is )?(currently )?overloaded",
    "http error": r"\b(http(/[0-9.]+)?|api error|status code|error code)[ :=]+(401|403|429|5[0-9][0-9])\b",
    "bad api key": r"(invalid|incorrect|missing)[ _](x-)?api[ _-]key|authentication_error",
    "connection": r"\bE(CONNREFUSED|CONNRESET|NOTFOUND|AI_AGAIN)\b|connection (refused|reset by peer|timed out)"
    r"|could not resolve host|failure in name resolution",
}
_CARD_REASONS = (
    "prompt_too_long",
    "image_error",
    "budget_exhausted",
    "structured_output_retry_exhausted",
    "rapid_refill_breaker",
)
_CARD_SUBTYPES = ("error_max_budget_usd", "error_max_structured_output_retries")
_TOO_LONG = re.compile(r"prompt is too long|context.length.exceeded|exceeds the context window", re.IGNORECASE)
_LONGEST_TEXT = 500
_SUMMARY_KEYS = {"turns": "num_turns", "duration": "duration_ms", "cost_usd": "total_cost_usd", "session": "session_id"}

Report = Mapping[str, Any]
"""The JSON object of type `result` with which an agent such as Claude Code ends its output."""


def report(output: bytes) -> Report | None:
    """Return the last report in the output, if it has any. Other lines may follow it."""
    objects = (json_object(line) for line in reversed(output.split(b"\n")) if b'"result"' in line)
    return next((found for found in objects if found and found.get("type") == "result"), None)


def error_text(report: Report | None) -> str:
    """Return what a report that is an error says about it, on one line."""
    if not (report and report.get("is_error")):
        return ""
    parts = [report.get("result"), *(errors if isinstance(errors := report.get("errors"), list) else [])]
    return " ".join("; ".join(part for part in parts if isinstance(part, str) and part).split())[:_LONGEST_TEXT]


def card_error(report: Report | None, code: int, output: bytes) -> str | None:
    """Name a failure that comes from the card and would come again, such as a prompt that is too long."""
    if not report:
        found = _TOO_LONG.search(output[-2000:].decode(errors="replace")) if code else None
        return found[0] if found else None
    named = report.get("terminal_reason") in _CARD_REASONS or report.get("subtype") in _CARD_SUBTYPES
    if report.get("is_error") and (
        named or report.get("api_error_status") == 413 or _TOO_LONG.search(error_text(report))
    ):
        return error_text(report) or str(report.get("terminal_reason") or ending(report))
    return None


def figure(report: Report | None, key: str) -> float | None:
    """Return `turns` or `cost_usd`, if the report gives it as a number that can be added up."""
    value = (report or {}).get(_SUMMARY_KEYS[key])
    return value if isinstance(value, (int, float)) and not isinstance(value, bool) and 0 <= value < 10**9 else None


def ending(report: Report) -> str:
    """Say in a word or two how the run ended, such as `success`, `max turns` or `api 429`."""
    if not report.get("is_error"):
        return "success"
    if report.get("api_error_status"):
        return f"api {report['api_error_status']}"
    if report.get("subtype") == "error_max_turns" or report.get("terminal_reason") == "max_turns":
        return "max turns"
    subtype = report.get("subtype")
    return str(subtype) if subtype and subtype != "success" else "error"  # `is_error` outranks the subtype.


def summary(report: Report) -> dict[str, Any]:
    """Return what is worth keeping of a report: how the run ended, and its turns, duration, cost and session."""
    figures = {ours: report[theirs] for ours, theirs in _SUMMARY_KEYS.items() if theirs in report}
    return {"ended": ending(report), **figures}


def common_error(report: Report | None, code: int) -> str | None:
    """Name the failure that the report or exit status shows, or return None if the agent itself worked.

    Such a failure would hit any card. Running out of turns is not one, since it depends on the card.
    """
    ended = ending(report) if report else "success"
    if ended == "success":
        return f"exit={code}" if code else None
    return None if ended == "max turns" else ": ".join(filter(None, [ended, error_text(report)]))


def trouble(output: bytes, literals: Sequence[str]) -> str | None:
    """Name the first kind of provider trouble, or else the first of `literals`, that the output mentions."""
    text = output.decode(errors="replace")
    patterns = _TROUBLE_PATTERNS | {literal: re.escape(literal) for literal in literals if literal}
    return next((label for label, pattern in patterns.items() if re.search(pattern, text, re.IGNORECASE)), None)


def limit_met(report: Report | None, output: bytes) -> str | None:
    """Name the rate or usage limit that a run has ended on, going by its report or else by its last lines."""
    if report and report.get("is_error") and report.get("api_error_status") == 429:
        return "rate limit"
    text = error_text(report) if report else b"\n".join(output.strip().split(b"\n")[-3:]).decode(errors="replace")
    return next(
        (k for k in ("usage limit", "rate limit") if re.search(_TROUBLE_PATTERNS[k], text, re.IGNORECASE)), None
    )


def json_object(line: bytes) -> dict[str, Any] | None:
    try:
        value = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None
