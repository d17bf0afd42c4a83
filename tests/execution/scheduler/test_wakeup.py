"""A tick's sleep ends at its time, or when somebody wakes it."""

import signal
import threading

import pytest

from karr_foundation.execution.wakeup import Wakeup
from tests.support.fleet import PATIENCE


def returns(function):
    thread = threading.Thread(target=function, daemon=True)
    thread.start()
    thread.join(PATIENCE)
    return not thread.is_alive()


@pytest.mark.parametrize("seconds", [-1, 0, 1e-7, 1e-6])
def test_a_sleep_ends_though_its_time_is_up_as_it_begins(seconds):
    assert returns(lambda: [Wakeup().sleep(seconds) for _ in range(10_000)])


def test_wakes_before_a_sleep_end_it():
    wakeup = Wakeup()
    wakeup.wake()
    wakeup.wake()
    assert returns(lambda: wakeup.sleep(10 * PATIENCE))


def test_a_signal_handler_wakes_the_thread_that_it_interrupts():
    wakeup, rescued = Wakeup(), threading.Event()
    before = signal.signal(signal.SIGUSR1, lambda *_: wakeup.wake())
    rescue = threading.Timer(PATIENCE, lambda: (rescued.set(), wakeup.wake()))
    try:
        rescue.start()
        threading.Timer(0.05, signal.pthread_kill, [threading.get_ident(), signal.SIGUSR1]).start()
        wakeup.sleep(10 * PATIENCE)
    finally:
        rescue.cancel()
        signal.signal(signal.SIGUSR1, before)
    assert not rescued.is_set()
