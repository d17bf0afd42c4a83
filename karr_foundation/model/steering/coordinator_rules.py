"""What the coordinator may not do to a chain, although a person may. Each check raises KarrError."""

from collections.abc import Iterable, Mapping

from ...errors import KarrError
from ..chain import Chain
from ..planning.plan import Plan
from ..running import cleanups
from ..words import listed


def check_replacing(chain: Chain, saw: Mapping[str, str], plan: Plan) -> None:
    """Raise if the coordinator may not replace the chain. `saw` has the editions that it was called for, by name."""
    _check_change(chain, saw, plan)
    if owed := cleanups.owed(chain):
        raise KarrError(f"the coordinator may not replace a chain that owes the clean-up {listed(s.id for s in owed)}")
    if chain.header.limits.spending:
        raise KarrError("the coordinator may not replace a chain with limits on its agents, only amend it")


def check_amending(chain: Chain, saw: Mapping[str, str], plan: Plan, removed: Iterable[str]) -> None:
    _check_change(chain, saw, plan)
    if chain.header.limits.spending and (paid := [id for id in removed if id in chain.steps and chain.steps[id].runs]):
        raise KarrError(f"the coordinator may not remove {listed(paid)}, whose runs count towards the limits")


def _check_change(chain: Chain, saw: Mapping[str, str], plan: Plan) -> None:
    """Refuse a plan that would overwrite a person's work, or change their limits."""
    its_own = chain.header.replans is not None  # Any change by a person clears `replans`.
    if saw.get(chain.name, chain.edition) != chain.edition and not its_own:
        raise KarrError("the chain that the coordinator was called for has changed: a person has planned or steered it")
    for key, value in chain.header.limits.spending.items():
        if plan.header.limits.spending.get(key) != value:
            raise KarrError(f"the coordinator may not change limits.{key}")
