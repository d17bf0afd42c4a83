"""Says who has retried, skipped, cancelled, paused, resumed or amended a chain. The run logs have that."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple, get_args

from ..hub.hub import Hub
from ..model import stamps
from ..model.chain import Header
from ..model.job import CLOCK_SLACK
from ..model.log_entry import Steering


class Steered(NamedTuple):
    """One command that was given for a chain."""

    action: str
    by: str
    at: str
    steps: Sequence[str]


def of_chain(hub: Hub, header: Header, now: float) -> list[Steered]:
    """Return the commands, oldest first. The archive of logs is fetched only if this clone's logs lack some."""
    for may_fetch in (False, True):
        hub.logs.may_fetch = may_fetch
        hub.logs.expect_changes()
        if len(found := list(itertools.islice(_logged(hub, header, now), header.revision))) == header.revision:
            break
    return found


def _logged(hub: Hub, header: Header, now: float) -> Iterator[Steered]:
    for log in hub.logs.between((stamps.seconds(header.created) or CLOCK_SLACK) - CLOCK_SLACK, now + CLOCK_SLACK):
        if entries := [one for one in log if one.get("event") in get_args(Steering) and one.get("chain") == header.id]:
            action, by, at = (str(entries[0].get(key, "")) for key in ("event", "by", "ts"))
            yield Steered(action, by, at, [str(one["step"]) for one in entries if "step" in one])
