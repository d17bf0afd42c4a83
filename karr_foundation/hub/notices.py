"""Alerts whose cause leaves no other trace in the hub. They are stored, so that every machine can report them."""

import time
from collections.abc import Mapping

from ..documents.writer import dump
from ..model import stamps
from ..model.reporting.alerts import Alert, Alerts
from .hub import Hub
from .layout import NOTICES

_MOST = 100
_REPORTED_FOR = 14 * 86400
_SAME_AS = " = "
_Notices = Mapping[str, Mapping[str, object]]


def standing(hub: Hub) -> Alerts:
    """Return the notices of the last two weeks."""
    oldest = stamps.stamp(time.time() - _REPORTED_FOR)
    return {key: Alert.of(fields) for key, fields in _read(hub).items() if key >= oldest}


def adding(hub: Hub, *alerts: Alert) -> dict[str, bytes]:
    """Return the write that adds notices.

    To make room, the notices of changed jobs are dropped first, then those from `keeping`, and then the oldest.
    """
    new = {f"{stamps.stamp(time.time())} {stamps.token()}": alert.fields for alert in alerts}
    return {NOTICES: _with(_read(hub), new)}


def keeping(hub: Hub, key: str, alert: Alert) -> dict[str, bytes]:
    """Return the write that keeps a chain's alert as a notice.

    `key` is the alert's own, so that a machine which sees both the alert and the notice reports only one of them.
    """
    return {NOTICES: _with(_read(hub), {f"{stamps.stamp(time.time())}{_SAME_AS}{key}": alert.fields})}


def kept_key(notice: str) -> str | None:
    """Return the key that was given to `keeping`, given the key of the notice."""
    return notice.partition(_SAME_AS)[2] or None


def merged(ours: _Notices, theirs: _Notices) -> bytes | None:
    """Return the document that has the notices of both sides of a restore, or None if ours are all."""
    return _with({**theirs, **ours}, {}) if theirs.keys() - ours.keys() else None


def _with(old: _Notices, new: _Notices) -> bytes:
    by_worth = sorted(old, key=lambda key: (old[key]["event"] != "job_changed", not kept_key(key), key))
    return dump({"notices": {**{key: old[key] for key in by_worth[len(new) - _MOST :]}, **new}})


def _read(hub: Hub) -> _Notices:
    notices: _Notices = hub.refs.document(NOTICES, "meta").get("notices", {})
    return notices
