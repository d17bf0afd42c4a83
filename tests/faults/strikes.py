"""The faults of a fault run."""

import signal
import subprocess
import time

from tests.faults import processes
from tests.faults.lasting import LastingFaults
from tests.faults.reviewer import Reviewer
from tests.faults.stories import Stories
from tests.faults.timers import Timers
from tests.faults.uptime import NOTIFIER
from tests.faults.wires import FileWire
from tests.support.command_line import call
from tests.support.fleet import HUB

FAULTS = (
    "kill kill kill kill term freeze outage partition lost_reply late_push throttle gc copy clock rewind deaf "
    "retry cancel amend replace refusal torn_fetch sleep slow_clock "
    "deleted_ref deleted_step job_lock step_lock claim_lock request long_outage lost_ack killed_sender "
    "resync late_result drop forgery accept"
).split() + ["full_disk"] * processes.CAN_FILL_DISKS
_LATEST_PUSH = 1.5


class Strikes:
    """Each fault is a method, which says whether it has found something to strike.

    A fault that keeps a machine from working notes that in the `Uptime`. The others excuse nothing.
    """

    def __init__(self, machines, operator, senders, dice, evidence, trace, own_trace):
        self._own_trace, self._senders = own_trace, senders
        self._machines, self._operator, self._dice = machines, operator, dice
        self._remote, self._uptime, self._lease = machines.fleet.remote, machines.uptime, machines.uptime.bounds.lease
        self._timers = Timers()
        self._later = self._timers.later
        self._collectors = {}
        self._sleepers = {}
        self._backup = None
        self.retry, self.cancel = operator.force_retry, operator.cancel
        self.amend, self.replace = operator.amend, operator.replace
        self.request, self.resync = operator.request, operator.resync
        stories = Stories(machines, operator, self._timers, trace)
        self.late_result, self.drop, self.forgery = stories.late_result, stories.drop, stories.forgery
        self.accept = Reviewer(machines.fleet, operator, dice, evidence, self._timers).accept
        self.lost_ack, self.killed_sender = senders.lost_ack, senders.killed_sender
        self.lasting = lasting = LastingFaults(machines, operator, dice, self._timers, trace)
        self.job_lock, self.step_lock, self.claim_lock = lasting.job_lock, lasting.step_lock, lasting.claim_lock
        self.deleted_ref, self.deleted_step = lasting.deleted_ref, lasting.deleted_step
        self.full_disk = lasting.full_disk

    @property
    def are_over(self):
        is_packing = any(collector.poll() is None for collector in self._collectors.values())
        return not (self._timers or is_packing) and self._senders.laptop_is_idle

    def go_on(self):
        self._timers.go_on()
        self._senders.go_on()

    def kill(self):
        if process := self._victim():
            host, record, _ = self._machines.running[process]
            process.kill()
            record.killed = True
            self._fell(process, "kill")
            host.next_start = time.monotonic() + self._dice.choice((0, 0, 2 * self._lease))
        return process

    def term(self):
        if process := self._victim():
            process.terminate()
            self._machines.running[process][1].terminated = True
            self._fell(process, "term")
        return process

    def freeze(self):
        if process := self._victim():
            process.send_signal(signal.SIGSTOP)
            host = self._machines.running[process][0]
            self._lay("freeze", host, (0.2, 2), lambda: process.send_signal(signal.SIGCONT))
        return process

    def sleep(self):
        """A machine stops for several leases, with its commands, its watchdogs and its cron."""
        if host := self._sound_host(self._machines.hosts[:4]):
            host.is_suspended = True
            self._sleepers[host] = processes.suspend([process.pid for process in self._machines.processes_of(host)])
            self._lay("sleep", host, (2, 5), lambda: self._wake(host))
        return host

    def wake_all(self):
        """Leave no command stopped, even if the run has failed."""
        for host in list(self._sleepers):
            self._wake(host)

    def outage(self):
        self._cut("outage", self._machines.hosts, (0.1, 1.2))
        return True

    def long_outage(self):
        """A worker is restarted as it loses the hub, and stays cut off until it has run its own job or is too late."""
        if not (host := self._sound_host(self._machines.hosts[2:4])):
            return False
        began, limit = time.time(), 2 * self._uptime.bounds.slack + 3 * self._lease
        for process in self._machines.processes_of(host):
            process.terminate()
            self._machines.running[process][1].terminated = True
            self._fell(process, "term")
        host.wire.cut()
        strike = self._uptime.strike("long_outage", host.name)

        def is_over():
            runs = (at for at, text in self._own_trace if text.startswith(host.name) and "request" not in text)
            return max(runs, default=0) > began + 1 or time.time() > began + limit

        self._timers.once(is_over, host.wire.reconnect, strike.lift)
        return True

    def partition(self):
        if process := self._victim():
            self._cut("partition", [self._machines.running[process][0]], (0.5, 2))
        return process

    def lost_reply(self):
        def reconnect_once_struck(tries):
            if host.wire.armed and tries:
                self._later(1, lambda: reconnect_once_struck(tries - 1))
            else:
                self._later(1, host.wire.mend, strike.lift)

        if host := self._host_with_free_wire():
            strike = self._uptime.strike("lost_reply", host.name)
            host.wire.lose_reply(then_cut=self._dice.random() < 0.5)
            reconnect_once_struck(5)
        return host

    def late_push(self):
        if host := self._host_with_free_wire():
            host.wire.delay_push(round(self._dice.uniform(0.1, _LATEST_PUSH), 2))
        return host

    def refusal(self):
        if host := self._host_with_free_wire():
            host.wire.refuse_push()
        return host

    def torn_fetch(self):
        if host := self._sound_host(self._machines.hosts[:3]):
            host.wire.tear()
            self._lay("torn_fetch", host, (1, 3), host.wire.stop_tearing)
        return host

    def throttle(self):
        """The HTTP server answers 429 for a while, even to a push that it has applied."""
        host = self._machines.hosts[3]
        host.wire.throttled = True
        self._lay("throttle", host, (0.3, 1.5), lambda: setattr(host.wire, "throttled", False))
        return True

    def gc(self):
        place = self._dice.choice([self._remote.path] * 3 + [host.path for host in self._machines.hosts[1:4]])
        if place in self._collectors and self._collectors[place].poll() is None:
            return False
        self._collectors[place] = subprocess.Popen(["git", "gc", "--quiet"], cwd=place, stderr=subprocess.DEVNULL)
        return True

    def copy(self):
        """A clone is copied in mid-step. Not the one that notifies, nor one whose objects are being repacked."""
        process = self._victim()
        host = process and self._machines.running[process][0]
        is_packing = host and host.path in self._collectors and self._collectors[host.path].poll() is None
        if host not in self._machines.hosts[1:4] or is_packing:
            return False
        self._machines.copy(host)
        return True

    def clock(self):
        self._dice.choice(self._machines.hosts[:2]).shift = self._dice.choice((-86400, -3600, 3600, 86400))
        return True

    def slow_clock(self):
        """A machine's clock is set back under its running processes, and is put right some leases later."""
        if host := self._sound_host(self._machines.hosts[:4]):
            host.set_clock(-self._dice.choice((25, 400, 3600, 86400)))
            self._lay("slow_clock", host, (2, 4), lambda: host.set_clock(0))
        return host

    def deaf(self):
        deaf = self._machines.deaf
        deaf.touch()
        self._later(2 * self._lease, lambda: deaf.unlink(missing_ok=True), self._uptime.strike("deaf", NOTIFIER).lift)
        return True

    def rewind(self):
        """The remote is restored from a backup of some seconds ago, and a person mends that a little later.

        Only a machine that has seen the later state can notice. So pushes stop first, and every machine pulls.
        """
        if self._backup is None:
            self._backup = self._remote.refs()
            self._later(self._dice.uniform(1, 5), lambda: None)
        if not self.are_over:
            return False
        hosts, backup, self._backup = self._machines.awake, self._backup, None
        strike = self._uptime.strike("rewind")
        for host in hosts:
            host.wire.mend()
            host.wire.cut_pushes()
        latest = None
        while latest != (latest := self._remote.refs()):
            time.sleep(_LATEST_PUSH + 0.5)
            for clone in (*hosts, self._operator.clone):
                call(clone, "questions")
        orders = [f"update {ref} {oid}\n" for ref, oid in backup.items()]
        orders += [f"delete {ref}\n" for ref in latest.keys() - backup.keys() if ref.startswith(HUB)]
        self._remote.git("update-ref", "--stdin", stdin="".join(orders))
        for host in hosts:
            host.wire.mend()
        until = time.monotonic() + self._dice.uniform(1, 4)
        while time.monotonic() < until:
            self._machines.cron()
            time.sleep(0.03)
        call(self._operator.clone, "sync", "--restore")
        strike.lift()
        return True

    def _victim(self):
        """Mostly a process that has started a step; sometimes any, so that every phase of a tick is hit."""
        anyone, running = self._dice.random() < 0.1, self._machines.running
        spared = {host for host in self._machines.hosts if self._uptime.lying_on(host.name) & {"sleep", "full_disk"}}
        ticks = [
            process
            for process, (host, tick, _) in running.items()
            if (tick.worked or anyone) and not tick.killed and host not in spared
        ]
        victim = self._dice.choice(ticks) if ticks and self._dice.random() < 0.3 else None
        return victim if victim and victim.poll() is None else None

    def _sound_host(self, hosts):
        host = self._dice.choice(hosts)
        return None if self._uptime.lying_on(host.name) else host

    def _host_with_free_wire(self):
        process = self._victim()
        host = process and self._machines.running[process][0]
        return host if host and isinstance(host.wire, FileWire) and not host.wire.armed else None

    def _wake(self, host):
        processes.resume(self._sleepers.pop(host))
        host.is_suspended = False

    def _fell(self, process, kind):
        host = self._machines.running[process][0]
        if process not in host.felled:
            host.felled[process] = self._uptime.strike(kind, host.name)

    def _cut(self, kind, hosts, leases):
        for host in hosts:
            host.wire.cut()
        strike = self._uptime.strike(kind, *(host.name for host in hosts))
        self._later(self._dice.uniform(*leases) * self._lease, *(host.wire.reconnect for host in hosts), strike.lift)

    def _lay(self, kind, host, leases, mend):
        """Note that a fault lies on a host, and mend it after a number of leases from that range."""
        self._later(self._dice.uniform(*leases) * self._lease, mend, self._uptime.strike(kind, host.name).lift)
