"""The grammar of prechecks. Facts are measured elsewhere."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from ..documents.checking import shown
from ..errors import KarrError

FACTS = ("board_actionable", "ticket_status", "ticket_blocked", "ticket_claimed", "ticket_links", "question_state")
BOARD_FACTS = frozenset(FACTS) - {"question_state"}

_SHAPE = re.compile(r"([A-Za-z_][A-Za-z0-9_.]*)\s*(==|!=)\s*(\S[^\r\n]*)")
_OPERATOR = re.compile(r"&&|\|\||==|!=|^=")


class Precheck(NamedTuple):
    """One comparison of a fact with a value, which must hold for a step to run."""

    fact: str
    op: str
    value: str

    def __str__(self) -> str:
        return f"{self.fact} {self.op} {self.value or repr('')}"

    def holds(self, facts: Mapping[str, str]) -> bool:
        """Make the comparison. If the fact could not be measured, both == and != are false."""
        measured = facts.get(self.fact)
        return measured is not None and (str(measured) == self.value) == (self.op == "==")

    def failure(self, facts: Mapping[str, str]) -> str | None:
        """Say why the comparison does not hold, or return None if it does."""
        if self.holds(facts):
            return None
        found = f"is {facts[self.fact]!r}" if self.fact in facts else "could not be measured"
        return f"precheck {self} does not hold: {self.fact} {found}"


def parse(expression: str | None, what: str = "precheck") -> Precheck | None:
    """Parse a precheck or an `if` condition. Blank text gives None, and anything but a single comparison raises."""
    text = (expression or "").strip()
    if not text:
        return None
    match = _SHAPE.fullmatch(text)
    if not match:
        left = "FACT" if what == "precheck" else "NAME"
        raise KarrError(f"the {what} {shown(text)} is not {left} == VALUE or {left} != VALUE")
    fact, op, value = match.groups()
    quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "'\""
    # In `a == 'x' && b == 'y'` the outer quotes match too, but the operators lie outside any pair.
    outside = "_".join(value.split(value[0])[::2]) if quoted else value
    if _OPERATOR.search(outside):
        raise KarrError(f"the {what} {shown(text)} has a second operator; a step takes one comparison")
    return Precheck(fact, op, value[1:-1] if quoted else value)


def asks_the_board(text: str | None) -> bool:
    """Say whether a precheck tests a fact about a board. False if the precheck is invalid."""
    try:
        check = parse(text)
    except KarrError:
        return False
    return check is not None and check.fact in BOARD_FACTS
