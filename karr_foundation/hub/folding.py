"""Moves a finished chain's steps into the history, and back. Their refs would slow every push."""

from ..model import stamps
from ..model.chain import Chain
from ..model.question import of_chain
from ..model.record import replace
from .hub import Hub
from .layout import header_payload, header_ref

_FORMAT_1_FROM = (
    200  # Release 0.1 cannot read a folded chain, so one that it could is left alone unless it is this long.
)


def fold_finished(hub: Hub, only: str | None = None, *, every_format: bool = False) -> list[str]:
    """Fold the named chains that are done, each in a push of its own, and return their names."""

    def is_due(chain: Chain) -> bool:
        if chain.is_exec:
            return False
        unreadable_anyway = (chain.header.format or 1) > 1 or len(chain.steps) >= _FORMAT_1_FROM
        return (
            bool(chain.name)
            and not chain.header.folded
            and (every_format or unreadable_anyway)
            and chain.state() == "done"
        )

    def fold(name: str) -> bool:
        if not is_due(chain := hub.glance(name)):
            return False
        stub = replace(chain.header, folded=chain.counts(), token=stamps.token())
        entry = hub.history.adding(chain, "folded", None, of_chain(hub.mailbox.all(), chain))
        ref = header_ref(name)
        hub.refs.publish({**dict.fromkeys(hub.chain_refs(name)), ref: header_payload(stub), **entry}, witnesses=[ref])
        return True

    due = [chain.name for chain in hub.chains(only) if is_due(chain)]
    return [name for name in due if hub.refs.decide(lambda: fold(name), pull=False)]  # noqa: B023


def unfold(hub: Hub, name: str) -> None:
    """Give a folded chain its step refs back, so that it can be changed. The caller holds the clone's lock."""
    if hub.glance(name).header.folded and not (chain := hub.chain(name)).fault and not chain.broken:
        header = replace(chain.header, folded={}, revision=chain.header.revision + 1, revised=0, token=stamps.token())
        writes = hub.step_writes(name, chain.steps.values()) | {header_ref(name): header_payload(header)}
        hub.refs.publish(writes, witnesses=[header_ref(name)])
