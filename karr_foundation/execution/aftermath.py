"""What follows the steps of a tick: telling people, calling the coordinator, and keeping the hub small."""

import threading
import time
from collections.abc import Sequence

from ..errors import KarrError
from ..hub import runlog
from ..machine import child, notify, output
from ..model import alerts as alert_rules
from ..model import wants as want_rules
from ..model.alerts import Alerts
from ..model.chain import Chain, bad_limits
from ..model.wants import Want
from ..model.words import listed
from .coordinator import Coordinator
from .events import Alarm, Event, Report
from .recovery import Recovery
from .site import Site


class Messenger:
    """Collects the events that a tick sees, and hands them to `notify` without holding the tick up."""

    def __init__(self, site: Site, name: str | None, alarm: Alarm) -> None:
        self.alerts: Alerts = {}
        self._site = site
        self._name = name
        self._alarm = alarm
        self._delivery: threading.Thread | None = None
        self._handed_over: set[str] | None = None

    def look(self) -> None:
        hub, now = self._site.hub, time.time()
        found: Alerts = {}
        questions = hub.mailbox.all()
        for name in sorted({*hub.names(), *(question.chain_name for question in questions)}):
            if self._name in (None, name):
                chain = hub.chain(name)
                found |= alert_rules.chain_alerts(chain, now) | alert_rules.question_alerts(chain, questions, now)
        self.alerts = found
        if self._site.config.get("notify"):
            notify.enqueue(self._site.state, found)
            if self._has_news() and not (self._delivery and self._delivery.is_alive()):
                self._handed_over = set(found)
                self._delivery = threading.Thread(target=self._deliver, daemon=True)
                self._delivery.start()

    def finish(self) -> None:
        if self._delivery:
            self._delivery.join()
            if self._has_news():
                self._deliver()

    def _has_news(self) -> bool:
        return self._handed_over is None or not self._handed_over.issuperset(self.alerts)

    def _deliver(self) -> None:
        site = self._site
        command = child.Command(site.config.get("notify"), site.hub.git.directory, site.environment, notify.TIMEOUT)
        notify.deliver(site.state, command, site.warn, lambda: bool(self._alarm.signal))


def name_problems(site: Site, chain: Chain) -> None:
    for message in (*chain.broken.values(), *bad_limits(chain.header.get("limits", {}))):
        site.warn(message)
    if why := chain.fault or site.distrust(chain):
        site.warn(f"{chain.label if chain.id or chain.name else 'the default chain'} is not run: {why}")


def wants_of(site: Site, chains: Sequence[Chain]) -> list[Want]:
    """What this machine will not run, it does not put to its coordinator either."""
    trusted = (chain for chain in chains if not chain.fault and not site.distrust(chain))
    return [want for chain in trusted for want in want_rules.wants(chain, site.hub.mailbox.all(), time.time())]


def call_planner(
    site: Site, wants: Sequence[Want], recovery: Recovery, alarm: Alarm, report: Report
) -> tuple[bool, list[Want]]:
    """Returns whether the coordinator changed anything, and the wants that are left to a person."""

    def tell(about: Sequence[Want], who: str) -> None:
        if about:
            steps = listed(f"{w.name}/{w.step} ({w.reason})" if w.name else f"{w.step} ({w.reason})" for w in about)
            report(Event("planner", f"planner wanted for {steps} -- {who}"))

    try:
        agent = site.agents.coordinator()
    except KarrError as error:
        site.warn(f"no coordinator is called: {error}")
        agent = None
    if not agent:
        tell(wants, "no coordinator is configured here, so a person must act; `status` says how")
        return False, list(wants)
    chains, most = {want.name: site.hub.chain(want.name) for want in wants}, site.config.get("max_replans", 3)
    spent = {name for name, chain in chains.items() if want_rules.fruitless_replans(chain) >= most}
    exhausted = [want for want in wants if want.name in spent]
    tell(exhausted, f"the coordinator has replanned {most} times with no step done (max_replans), so a person must act")
    tell([want for want in wants if want.name not in spent and chains[want.name].paused], "its chain is paused")
    coordinator = Coordinator(site, recovery, alarm)
    if due := [want for want in wants if want.name not in spent and not chains[want.name].paused]:
        tell(due, coordinator.call(agent, due))
    return coordinator.changed_something, exhausted


def prune(site: Site, keep_days: float = runlog.KEEP_DAYS, keep_runs: int = runlog.KEEP_RUNS) -> list[str]:
    """Drop old run logs, and the local output of old chains. Returns the runs that went."""
    hub = site.hub
    output.prune(site.state, [str(hub.chain(name).id) for name in hub.names()], keep_days, keep_runs)
    return hub.logs.prune(keep_days, keep_runs)
