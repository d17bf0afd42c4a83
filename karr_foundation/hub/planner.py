"""What the fleet remembers about the planner: the wants already logged, and the coordinator's turn."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..documents import checking
from ..documents.writer import dump
from ..errors import InvalidDocument
from ..model import stamps
from ..model.wants import Want
from .hub import Hub
from .refs import LAYOUT, LOGGED_WANTS, TURN
from .runlog import Entry, entry

_REMEMBERED = 200  # Beside the present wants: a machine may leave out chains that another one reports.


def logging_of(hub: Hub, wants: Sequence[Want]) -> tuple[dict[str, bytes], list[Entry]]:
    """The write and the log entries for those wants that no machine has logged yet."""
    logged = _read(hub, LOGGED_WANTS).get("wants", []) if wants else []
    known = set(logged)
    new = [want for want in wants if want.key not in known]
    if not new:
        return {}, []
    keys = list(dict.fromkeys([*(want.key for want in wants), *logged]))[: len(wants) + _REMEMBERED]
    entries: list[Entry] = [
        entry(
            "planner", chain=want.chain, name=want.name or None, step=want.step, policy=want.policy, reason=want.reason
        )
        for want in new
    ]
    return {LOGGED_WANTS: dump({"wants": keys, "token": stamps.token()})}, entries


def turn(hub: Hub) -> dict[str, Any]:
    return _read(hub, TURN)


def turn_version(hub: Hub) -> str | None:
    return hub.refs.refs.get(TURN)


def turn_writes(record: Mapping[str, Any]) -> dict[str, bytes]:
    return {TURN: dump(record)}


def levers(hub: Hub, names: Sequence[str]) -> list[object]:
    """What a coordinator can change for these chains; to tell whether it changed anything."""
    headers = [hub.refs.refs.get(hub.stored(name).header_ref) for name in names]
    return [*headers, *(question for question in hub.mailbox.all() if question.chain_name in names)]


def _read(hub: Hub, name: str) -> dict[str, Any]:
    payload = hub.refs.read(name)
    try:
        return {} if payload is None else checking.stored(payload, LAYOUT.shared + name, "planner")
    except InvalidDocument as error:
        hub.warn(f"unreadable record, ignored: {error.problems[0]}")
        return {}
