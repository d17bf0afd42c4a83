"""Workers of any version, which are started by the command line and watched with plain git."""

import contextlib
import signal

from tests.support.fleet import HUB, finish, wait_for


@contextlib.contextmanager
def working(machine, name, *options, hub=None):
    """Run `work` during the block, which begins once `hub` has a new record for the machine of that name.

    The hub is the fleet's remote unless it is given. What the worker prints goes to NAME.out beside the clone.
    """
    hub, ref = hub or machine.fleet.remote, f"{HUB}machines/{name}"
    before = hub.refs(ref)
    with (machine.fleet.root / f"{name}.out").open("w") as printed:
        worker = machine.start("work", *options, stdout=printed)
    wait_while_alive(worker, lambda: hub.refs(ref) != before)
    yield worker
    worker.terminate()
    finish(worker, 128 + signal.SIGTERM)


def wait_while_alive(process, condition):
    """Wait until the condition holds, and fail at once if the process ends."""
    wait_for(lambda: process.poll() is not None or condition())
    assert process.poll() is None, process.stderr.read()
