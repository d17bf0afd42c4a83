"""The command `work`."""

import math
import os
import signal
import sys

from ..execution.options import TickOptions
from ..execution.own.link import OwnDisplay
from ..execution.worker.loop import Worker
from ..hub import own_refs
from ..machine import locks
from .context import Context
from .tick import ticking
from .tick_display import TickDisplay


def work(context: Context) -> int:
    seconds, jobs = context.seconds("--for"), context.number("--jobs", least=1)
    machine, held = context.machine, locks.HeldLocks()
    machine.hub.repository.make_state_directory()
    try:
        held.take(locks.local(machine.state, "worker", "another worker runs in this clone"))
    except locks.Busy:
        return 0
    display = TickDisplay(context, endless=True)
    options = TickOptions(None, jobs or 0, math.inf if seconds is None else seconds, echo=context["--verbose"])
    own = TickDisplay(context, endless=True, state=machine.state / own_refs.FOLDER)
    worker = Worker(machine, options, display.show, display.print_news, OwnDisplay(own.show, own.print_news))
    signal.signal(signal.SIGUSR1, lambda *_: worker.call())
    with ticking(context):
        context.say(f"Working as {machine.config.name} on {machine.hub.directory}")
        ending = worker.work()
    if ending == "upgraded":
        context.say("Restarting into the newly installed version")
        context.close()
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)  # Or a SIGUSR1 during start-up would kill the new worker.
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])
    held.release()
    return 128 + machine.stop.signal if machine.stop.signal else 0
