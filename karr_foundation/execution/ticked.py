"""What a tick hands back to its caller."""

from collections.abc import Sequence
from typing import NamedTuple

from ..model.reporting.alerts import Alerts
from ..model.reporting.replanning import ReplanRequest


class Ticked(NamedTuple):
    """The result of a tick."""

    alerts: Alerts
    unattended: Sequence[ReplanRequest]
    """The requests for a new plan that no coordinator on this machine will take."""
    trouble: str | None
    again_at: float | None
    """When another tick could do more here, on the monotonic clock."""
    passing: bool = False
    """Whether the trouble is only an outage of the remote."""
