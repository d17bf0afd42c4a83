"""Says how the machines of a hub stand."""

from ..hub.hub import Hub
from ..model import fleet
from ..model.fleet import MachineView


def machine_views(hub: Hub, now: float) -> list[MachineView]:
    """Return every worker, and every other machine that is paused."""
    return fleet.machine_views(hub.machines.all(), hub.live_chains(), now)
