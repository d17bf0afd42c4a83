"""The machines of a fault run: their clones, their connections, and the cron that starts their processes."""

import os
import shutil
import struct
import subprocess
import time

from tests.faults.evidence import TickRecord
from tests.faults.plans import OWN
from tests.faults.uptime import BUSY_WORKER, JOBS, MACHINES, NOTIFIER, STRICT, WORKERS
from tests.faults.wires import ROOM, FileWire, HttpWire
from tests.support.fleet import Machine

SHARING = (MACHINES[0], MACHINES[3])
"""These share their steps' whole output: a machine under cron, and the worker that uses HTTP."""

# One shift is the process's own. The other is its machine's, and can change while the process runs.
_SITE = """import mmap, os, struct, time
with open(os.environ["FAULT_CLOCK"], "rb") as file:
    clock, shift = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), float(os.environ["FAULT_SHIFT"])
time.time = lambda real=time.time: real() + shift + struct.unpack("d", clock)[0]
"""


class Host(Machine):
    """A machine that ticks from cron, or keeps a worker. A copy of a clone ticks only until one tick has gone well."""

    def __init__(self, machine, name, *, has_worker=False, is_copy=False, wire=None):
        super().__init__(machine.fleet, machine.path)
        self.name, self.env, self.wire = name, machine.env, wire or FileWire(machine)
        self.has_worker, self.is_copy = has_worker, is_copy
        self.next_start = 0.0
        self.shift = 0
        """How wrong the clock is for the next process that starts."""
        self.is_retired = self.is_suspended = False
        self.clock = self.path.with_suffix(".clock")
        self.clock.write_bytes(struct.pack("d", 0))
        self.felled = {}
        """The strike for each process that was killed or terminated, until another has taken its place."""

    def set_clock(self, shift):
        with self.clock.open("r+b") as file:
            file.write(struct.pack("d", shift))


class Machines:
    """Two machines tick from cron, and two have workers. One worker has no `--jobs`, and the other uses HTTP."""

    def __init__(self, fleet, server, dice, evidence, recorder, agent, trust):
        """Each process that is started gets a record in the evidence."""
        self.fleet, self.uptime, self._dice, self._recorder = fleet, evidence.uptime, dice, recorder
        self.ticks, self._lease = evidence.ticks, self.uptime.bounds.lease
        self.hosts = [Host(fleet.clone(name), name, has_worker=name == BUSY_WORKER) for name in MACHINES[:3]]
        self.hosts.append(
            Host(fleet.clone(MACHINES[3], server.url), MACHINES[3], has_worker=True, wire=HttpWire(server))
        )
        self.running = {}
        """The host, record and log file of each process."""
        self.deaf = fleet.root / "deaf"
        """While this file exists, the notify command fails."""
        self.alerts = {}
        """The (time, line) of each event that each machine has sent."""
        self._wrong_clocks = {}
        (fleet.root / "site").mkdir()
        (fleet.root / "site/sitecustomize.py").write_text(_SITE)
        for number, host in enumerate(self.hosts):
            app = fleet.root / f"checkouts{number}/app"
            host.git("clone", "--quiet", fleet.root / "app.git", app)
            (app / ".karr").write_text("cooldown_base: 0\n")
            self.alerts[host.name] = recorder.follow(inbox := fleet.root / f"alerts-{host.name}")
            notify = {"notify": f"{ROOM}; cat >>{inbox}", "notify_on": ["machine_trouble", "machine_recovered"]}
            if host.name == NOTIFIER:
                notify = {"notify": f"test ! -e {self.deaf} && cat >>{inbox}"}
            settings = {"poll": 2, "heartbeat": 60, "lease": self._lease, "stuck_after": self.uptime.bounds.stuck_after}
            settings |= {"labels": [OWN]} if host.name in WORKERS else {}
            settings |= {"share_output": "full"} if host.name in SHARING else {}
            settings |= {"trust": trust} if host.name == STRICT else {}
            host.env["FAULT_MACHINE"] = host.name
            host.configure(machine=host.name, dirs=[str(app)], default_command=agent, **settings, **notify)
            host.env["XDG_STATE_HOME"] = str(app.parent)

    @property
    def awake(self):
        return [host for host in self.hosts if not (host.is_retired or host.is_suspended)]

    def cron(self, *, start=True):
        """Take in the processes that have ended, and start those that are due."""
        now = time.monotonic()
        for process, (host, record, log) in list(self.running.items()):
            if process.poll() is not None:
                self._recorder.leave(log)
                record.code, record.said = process.returncode, log.read_text()
                if process in self._wrong_clocks:
                    self._wrong_clocks.pop(process).lift()
                del self.running[process]
                pause = self._dice.uniform(0.1, 1) * (1 if record.worked else self._lease)
                host.next_start = max(now + pause, host.next_start)
                has_gone_well = record.code == 0 and "warning" not in record.said
                # No fault reaches a retired host, so a tick that ran on there would sleep through a rewind.
                host.is_retired |= host.is_copy and has_gone_well and not self.processes_of(host)
        for host in self.awake if start else ():
            own = [record for owner, record, _ in self.running.values() if owner is host]
            if now < host.next_start:
                continue
            if host.has_worker and not any(record.is_worker for record in own):
                self.start(host, "work")
            elif not own or (len(own) == 1 and self._may_tick_twice(host) and self._dice.random() < 0.002):
                self.start(host, "chain")
        for host in (host for host in self.hosts if host.felled):
            self._note_comeback(host)

    def processes_of(self, host):
        return [process for process, (owner, _, _) in self.running.items() if owner is host]

    def _may_tick_twice(self, host):
        """A disk is full for one process only, so a second one would find room and report a recovery."""
        return host.name != BUSY_WORKER and "full_disk" not in self.uptime.lying_on(host.name)

    def _note_comeback(self, host):
        ticks = [self.running[process][1] for process in self.processes_of(host) if process not in host.felled]
        if host.is_retired or any(tick.is_worker == host.has_worker for tick in ticks):
            for process in host.felled.keys() - self.running.keys():
                host.felled.pop(process).lift()

    def clock_of(self, host, shift=0):
        """Return the environment in which a process has its machine's clock, and a shift of its own."""
        path = os.pathsep.join(filter(None, [str(self.fleet.root / "site"), os.environ.get("PYTHONPATH")]))
        return {"FAULT_CLOCK": str(host.clock), "FAULT_SHIFT": str(shift), "PYTHONPATH": path}

    def start(self, host, command):
        shift, host.shift = host.shift, 0
        env = {"FAULT_TICK": str(len(self.ticks)), **self.clock_of(host, shift)}
        jobs = () if (host.name, command) == (BUSY_WORKER, "work") else ("--jobs", JOBS)
        # A wrong clock excuses much, and a tick goes on for as long as there is work.
        limit = ("--for", 2 * self._lease) if shift else ()
        log = self.fleet.root / f"tick-{len(self.ticks)}-{host.path.name}.log"
        with log.open("w") as file:
            process = host.start(command, *jobs, *limit, env=env, stdin=subprocess.DEVNULL, stdout=file, stderr=file)
        self.ticks.append(
            TickRecord(process.pid, host.name, command == "work", host.is_copy, lines=self._recorder.follow(log))
        )
        if shift:  # A fast clock starts a later time of every job, and the present one may find that chain going.
            self._wrong_clocks[process] = self.uptime.strike("clock", *(MACHINES if shift > 0 else [host.name]))
        self.running[process] = host, self.ticks[-1], log

    def copy(self, host):
        """Copy a clone while it works, and let the copy tick. The objects go last, so that no ref lacks its own."""
        source, path = host.path / ".git", self.fleet.root / f"copy{len(self.hosts)}"
        path.mkdir()
        subprocess.run(["cp", "-a", source, path], stderr=subprocess.DEVNULL)
        shutil.rmtree(path / ".git/objects")
        for _ in range(2):  # The machine may pack meanwhile, and so move objects to a folder that is already copied.
            subprocess.run(["cp", "-aln", source / "objects", path / ".git"], stderr=subprocess.DEVNULL)
        for lock in [*path.glob(".git/refs/**/*.lock"), *path.glob(".git/packed-refs.*")]:
            lock.unlink()
        for episode in path.glob(".git/karr-chain/trouble*"):  # The copy would report the original's recovery.
            episode.unlink()
        machine = Machine(self.fleet, path)
        machine.env = host.env
        machine.git("remote", "set-url", "origin", self.fleet.remote.path)
        self.hosts.append(Host(machine, host.name, is_copy=True))
