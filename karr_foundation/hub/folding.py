"""Moves the steps of finished chains into the history, since their refs would slow every push."""

from ..model.chain import EXEC_HISTORY, Chain
from ..model.record import replace
from ..model.running import left_files
from .commit import NextChain, commit
from .hub import Hub

_FORMAT_1_FROM = 200  # Release 0.1 cannot read a folded chain, so format 1 is folded only from this many steps.


def fold_finished(hub: Hub, *, every_format: bool = False) -> list[str]:
    """Fold the named chains that are done, each in a push of its own, and return their names."""
    return [chain.name for chain in hub.live_chains() if fold_if_finished(hub, chain, every_format=every_format)]


def fold_if_finished(hub: Hub, seen: Chain, *, every_format: bool = False) -> bool:
    """Fold one chain if it is named and done, and say whether it was."""

    def is_due(chain: Chain) -> bool:
        # All `exec` chains share one history, where later entries would evict a folded chain's steps.
        if chain.history_name in ("", EXEC_HISTORY):
            return False
        unreadable_anyway = (chain.header.format or 1) > 1 or len(chain.steps) >= _FORMAT_1_FROM
        return (every_format or unreadable_anyway) and chain.state() == "done"

    def fold() -> bool:
        if not ((chain := hub.live_chain(seen.name)) and is_due(chain)):
            return False
        header = replace(chain.header, folded=chain.counts(), left_files=left_files.by_machine(chain))
        commit(hub, chain, NextChain(header))
        return True

    return is_due(seen) and hub.decide(fold, pull=False)
