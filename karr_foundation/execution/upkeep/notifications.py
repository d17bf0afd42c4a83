"""Tells people what a tick sees, and when this machine cannot work."""

import contextlib
import functools
import time

from ...local import observations, state
from ...machine import notify
from ...model import stamps
from ...model.chain import Chain
from ...model.record import replace
from ...model.reporting import alerts, own_health
from ...model.reporting.alerts import Alerts
from ...model.reporting.findings import command_line
from ..context import MachineContext
from . import health, past_alerts

_SILENT = "silent.json"


class Notifier:
    """Collects the alerts that one tick sees, and hands them to `notify` without holding the tick up."""

    def __init__(self, machine: MachineContext, only: str | None, *, is_workers: bool) -> None:
        """`only` names the one chain to look at, or is None for all. A worker tries failed events less often."""
        self.alerts: Alerts = {}
        """The alerts that stood at the last look."""
        self._machine = machine
        self._only = only
        self._past: Alerts = {}
        self._has_retried = is_workers

    def look(self, *, has_gone_well: bool = False) -> None:
        """Find the alerts that stand in the present view, and start to deliver those that are new.

        With `has_gone_well`, the tick has done its work without a failure, whatever trouble came before it.
        """
        machine = self._machine
        standing, kept = self._standing(is_sound=has_gone_well or not machine.trouble.may_block_pushes())
        with past_alerts.unseen(machine, self._only, functools.partial(health.last_lines, machine)) as past:
            self._past = dict(list((self._past | past).items())[-notify.MAX_WAITING :])
            self.alerts = kept | self._past | standing
            if machine.hub.is_own:
                self.alerts = own_health.alerts_on_machine(machine.config.name, self.alerts)
            has_news = _enqueue(machine, self.alerts)
        if self._only is None and not machine.hub.is_own:
            has_news = _tell_of_returns(machine, standing) or has_news
        if has_news or (machine.config.notify and not self._has_retried):
            machine.courier.start()
        elif machine.config.notify:
            machine.courier.retry()
        self._has_retried = True

    def _standing(self, *, is_sound: bool) -> tuple[Alerts, Alerts]:
        """Return the events among the findings, and apart from them those that are kept of past chains.

        An event that must be confirmed counts only once this clone has seen it stand for its `confirm_after`. A machine
        that may be unable to push sees everything stand still, itself included. So unless it `is_sound`, it sends no
        such event and begins to watch none. It keeps those that it was watching, or a remote that fails every few
        minutes would put them off for ever.
        """
        found = health.findings(self._machine, self._only, observe=True)
        events = {key: finding for key, finding in found.items() if finding.is_event}
        doubtful = [key for key, finding in events.items() if finding.confirm_after]
        scope = "alerts" if self._only is None else f"alerts {self._only}"
        if is_sound:
            known = observations.observe(self._machine.state, scope, doubtful)
        else:
            watched = [key for key, age in observations.recall(self._machine.state, scope, doubtful).items() if age]
            observations.observe(self._machine.state, scope, watched)
            known = {}
        confirmed = {key: one for key, one in events.items() if known.get(key, 0) >= one.confirm_after}
        standing = {key: one.event() for key, one in confirmed.items() if not one.is_kept}
        return standing, {key: one.event() for key, one in confirmed.items() if one.is_kept}


def tell_of_trouble(machine: MachineContext, why: str) -> None:
    """Note that this machine has failed to pull or to claim, and tell its own `notify` once that has lasted."""
    if machine.hub.is_own:  # The worker's record tells of that, as a task that fails.
        return
    config = machine.config
    episode = None if machine.stop else machine.trouble.failed(why, config.trouble_after)
    with contextlib.suppress(OSError, RuntimeError):  # The trouble may be a lack of disk space, or of threads.
        if episode and config.notify and config.wants_notice_of("machine_trouble"):
            alert = alerts.trouble_alert(config.name, why, episode.since)
            fix = command_line(["doctor"], options=["--hub", str(machine.hub.directory)])
            machine.courier.send_without_disk(replace(alert, fix=fix).fields)
        elif config.notify:
            machine.courier.retry()


def tell_of_recovery(machine: MachineContext) -> None:
    """Note that this machine works, and say so if people have been told that it did not."""
    if episode := machine.trouble.passed():
        alert = alerts.recovered_alert(machine.config.name, episode.since, time.time())
        if _enqueue(machine, {f"recovered {episode.since}": alert}):
            machine.courier.start()


def _tell_of_returns(machine: MachineContext, standing: Alerts) -> bool:
    """Queue an event for each worker that is back after this machine has told of its silence. Say if there is one."""
    path, is_told = machine.state / _SILENT, machine.config.notify and machine.config.wants_notice_of("machine_silent")
    silent = {str(a.host): a.since for a in standing.values() if is_told and a.event == "machine_silent"}
    if not (silent or state.read(path)):
        return False
    with state.editing(path) as told:
        told.update(silent)
        now, back = time.time(), {}
        for name in list(told):
            if (record := machine.hub.machines.find(name)) and record.is_silent(now):
                continue
            since = stamps.seconds(str(told.pop(name)))
            if record and record.seen and since is not None:  # A machine that has been forgotten is not back.
                back[f"machine {name} back {since}"] = alerts.recovered_alert(name, since, now)
        return bool(back) and _enqueue(machine, back)


def _enqueue(machine: MachineContext, found: Alerts) -> bool:
    wanted = {key: alert for key, alert in found.items() if machine.config.wants_notice_of(alert.event)}
    return bool(machine.config.notify) and notify.enqueue(machine.clone_state, wanted)


def warn_of_problems(machine: MachineContext, chain: Chain) -> None:
    """Warn of a chain's unreadable steps and ignored limits, and say if this machine will not run it."""
    for message in (*chain.broken.values(), *chain.header.limits.warnings):
        machine.warn(message)
    if why := chain.fault or machine.distrust(chain):
        machine.warn(f"{chain.label if chain.id or chain.name else 'the default chain'} is not run: {why}")
