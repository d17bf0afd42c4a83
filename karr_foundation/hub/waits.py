"""What the hub's refs show of work that waits: since when, and which results the remote has turned down."""

from collections.abc import Mapping, Sequence

from ..git.set_aside import Setback
from ..model.chain import Chain
from ..model.step import Step
from .hub import Hub
from .layout import LAYOUT, POOLS, header_ref, step_ref


def held_back(hub: Hub) -> Mapping[str, Setback]:
    """Return what this process has recorded and the remote has turned down, by the folder of its refs."""
    return {LAYOUT.shared + folder: setback for folder, setback in hub.refs.held_back.items()}


def release(hub: Hub) -> None:
    """Stop holding results back, since the remote turns down every push and not only theirs."""
    hub.refs.release_held_back()


def has_held_back_results(hub: Hub, name: str) -> bool:
    """Say whether the remote has turned down results of a chain. No step may start on a result that the fleet lacks."""
    return step_ref(name, "") in hub.refs.held_back


def steered_at(hub: Hub, chain: Chain, ready: Sequence[Step]) -> int:
    """Return when the chain was last planned or steered, or a pool of its `ready` steps last changed."""
    refs = {header_ref(chain.name), *(POOLS + step.pool.name for step in ready if step.pool)}
    return max(hub.refs.written_at(refs).values(), default=0)


def renewed_at(hub: Hub, chain: Chain, running: Sequence[Step]) -> dict[str, int]:
    """Return when the claim of each of these steps was last renewed, by step id."""
    ids = {step_ref(chain.name, step.id): step.id for step in running}
    return {ids[ref]: seconds for ref, seconds in hub.refs.written_at(ids).items()}
