"""Finds the copies of sources that their chains no longer need."""

from typing import NamedTuple

from ...hub.hub import Hub
from ...hub.layout import can_name_chain
from ...machine import source_copies
from ...machine.source_copies import SourceCopy


class Spent(NamedTuple):
    copy: SourceCopy
    keeps_new_files: bool
    """Whether its chain is done but not replaced, so that the copy stays if steps have left files in it."""


def find(hub: Hub) -> list[Spent]:
    """Return the copies whose chain is done, replaced or cleared. A chain that cannot be read keeps its copy."""
    if copies := source_copies.all_copies(hub.state_directory):
        hub.catch_up()  # Another tick may have made a copy for a chain that is newer than our view.
    found = []
    for copy in (copy for copy in copies if not copy.name or can_name_chain(copy.name)):
        present = hub.summary(copy.name)
        is_present = SourceCopy.of(hub.state_directory, copy.name, present.header.id or "") == copy
        if not present.fault and (present.state == "done" or not is_present):
            found.append(Spent(copy, is_present))
    return found
