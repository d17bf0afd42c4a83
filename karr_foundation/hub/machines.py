"""The machine records of a hub, one ref each. Workers write them, and people pause and forget them."""

import time
from collections.abc import Mapping
from typing import Any, NoReturn

from ..documents import checking
from ..documents.writer import dump_json
from ..errors import KarrError
from ..model import machines as rules
from ..model import stamps
from ..model.machines import MachineRecord
from ..model.record import replace
from ..model.step import natural_order
from .layout import MACHINES, escaped_machine, machine_ref, read_machine
from .refs import HubRefs
from .shelf import Shelf


class Machines:
    """Reads the machine records in the present view, and pauses, resumes and forgets machines."""

    def __init__(self, refs: HubRefs) -> None:
        self._refs = refs
        self._shelf = Shelf(refs, MACHINES, read_machine)

    def all(self) -> list[MachineRecord]:
        """Return the readable records by name, with web2 before web10."""
        found = (record for record in self._shelf.current().values() if isinstance(record, MachineRecord))
        return sorted(found, key=lambda record: natural_order(record.name))

    def broken(self) -> list[str]:
        return [f"unreadable machine record: {why}" for why in self._shelf.current().values() if isinstance(why, str)]

    def find(self, name: str) -> MachineRecord | None:
        record = self._shelf.current().get(escaped_machine(name))
        return record if isinstance(record, MachineRecord) else None

    def select(self, selector: Mapping[str, Any]) -> list[str]:
        """Return the items of a fan-out over machines. An unreadable record raises, so that no machine is missed."""
        for why in self.broken():
            raise KarrError(f"{why}. Wait for its worker to renew it, or use `machine forget`")
        return rules.selected(self.all(), selector)

    def pause(self, name: str, who: str, until: float | None) -> MachineRecord:
        """Pause a machine, and return its record. A machine that runs no worker has no record, so one is made."""

        def write() -> MachineRecord:
            record = self.find(name) or MachineRecord(name=name)
            return self._publish(replace(record, paused=who, paused_until=stamps.stamp(until) if until else None))

        return self._refs.decide(write)

    def resume(self, name: str) -> bool:
        """End a machine's pause, and say whether it had one."""

        def write() -> bool:
            record = self.find(name) or self._refuse(name)
            if not record.seen:
                self._refs.publish({machine_ref(name): None}, what=f"the end of the pause of {name}")
            elif record.paused is not None:
                self._publish(replace(record, paused=None, paused_until=None))
            return record.is_paused(time.time())

        return self._refs.decide(write)

    def forget(self, name: str) -> None:
        """Remove a machine's record, readable or not."""

        def write() -> None:
            if machine_ref(name) not in self._refs.refs:
                self._refuse(name)
            self._refs.publish({machine_ref(name): None}, what=f"the removal of the record of {name}")

        self._refs.decide(write)

    def _publish(self, record: MachineRecord) -> MachineRecord:
        lineage = record.lineage.followed(stamps.token(), paused=record.paused is not None, new_pause=True)
        writes = record_writes(record := replace(record, lineage=lineage))
        what = f"the {'pause' if record.paused else 'end of the pause'} of {record.name}"
        self._refs.publish(writes, witnesses=writes, what=what)
        return record

    def _refuse(self, name: str) -> NoReturn:
        hint = checking.suggestion(name, (record.name for record in self.all()))
        raise KarrError(f"no machine {checking.shown(name)} is known{hint}")


def record_writes(record: MachineRecord) -> dict[str, bytes]:
    return {machine_ref(record.name): dump_json(replace(record, token=stamps.token()).fields)}
