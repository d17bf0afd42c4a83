"""Tells people what a tick sees."""

import threading
import time

from ...hub import notices
from ...local import observations
from ...machine import child, notify, output
from ...model.chain import Chain
from ...model.reporting import alerts as rules
from ...model.reporting.alerts import Alerts
from ...model.step import Step
from ..context import MachineContext
from . import past_alerts

_QUOTED_LINES = 10
_GRACE = 120


class Notifier:
    """Collects the alerts that one tick sees, and hands them to `notify` without holding the tick up."""

    def __init__(self, machine: MachineContext, only: str | None) -> None:
        """`only` names the one chain to look at, or is None for all."""
        self.alerts: Alerts = {}
        """The alerts that stood at the last look."""
        self._machine = machine
        self._only = only
        self._past: Alerts = {}
        self._delivery: threading.Thread | None = None
        self._handed_over: set[str] | None = None

    def look(self) -> None:
        """Find the alerts that stand in the present view, and start to deliver those that are new."""
        hub, now = self._machine.hub, time.time()
        found = {key: alert for key, alert in notices.standing(hub).items() if self._only in (None, alert.name or "")}
        questions = self._machine.questions(observe=True)
        for name in sorted({*hub.names(), *(question.chain_name for question in questions)}):
            if self._only in (None, name):
                found |= rules.question_alerts(name, hub.header(name).id, questions, now)
                if chain := hub.live_chain(name):
                    found |= rules.chain_alerts(chain, now, self._last_lines)
        for job in (job for job in hub.jobs.all() if self._only in (None, job.name)):
            found |= rules.job_alerts(job, now)
        found |= rules.broken_job_alerts({n: why for n, why in hub.jobs.broken().items() if self._only in (None, n)})
        found |= self._silent_machines(now) if self._only is None else {}
        with past_alerts.unseen(self._machine, self._only, self._last_lines) as past:
            self._past = dict(list((self._past | past).items())[-notify.MAX_WAITING :])
            self.alerts = found = self._past | found
            if self._machine.config.notify:
                wanted = {
                    key: alert for key, alert in found.items() if self._machine.config.wants_notice_of(alert.event)
                }
                notify.enqueue(self._machine.state, wanted)
        if self._machine.config.notify and self._has_news() and not (self._delivery and self._delivery.is_alive()):
            self._handed_over = set(found)
            self._delivery = threading.Thread(target=self._deliver, daemon=True)
            self._delivery.start()

    def finish(self) -> None:
        """Wait for the delivery that is under way, and deliver what has come since it began."""
        if self._delivery:
            self._delivery.join()
            if self._has_news():
                self._deliver()

    def _silent_machines(self, now: float) -> Alerts:
        """Return an alert for each silent machine, after a grace period: an outage makes all machines look silent."""
        records = [r for r in self._machine.hub.machines.all() if r.seen and r.state(now) == "silent"]
        silent = {f"{record.name} {record.seen}": record for record in records}
        known = observations.observe(self._machine.state, "silent machines", silent)
        due = (record for key, record in silent.items() if known[key] >= min(record.heartbeat, _GRACE))
        return {key: alert for record in due for key, alert in rules.silent_machine_alert(record).items()}

    def _last_lines(self, step: Step) -> list[str]:
        return output.last_lines(self._machine.state, step, _QUOTED_LINES)

    def _has_news(self) -> bool:
        return self._handed_over is None or not self._handed_over.issuperset(self.alerts)

    def _deliver(self) -> None:
        machine = self._machine
        command = child.Command(str(machine.config.notify), machine.hub.directory, machine.environment, notify.TIMEOUT)
        notify.deliver(machine.state, command, machine.warn, lambda: bool(machine.stop))


def warn_of_problems(machine: MachineContext, chain: Chain) -> None:
    """Warn of a chain's unreadable steps and ignored limits, and say if this machine will not run it."""
    for message in (*chain.broken.values(), *chain.header.limits.warnings):
        machine.warn(message)
    if why := chain.fault or machine.distrust(chain):
        machine.warn(f"{chain.label if chain.id or chain.name else 'the default chain'} is not run: {why}")
