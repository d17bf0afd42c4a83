"""How other threads and signal handlers reach a tick. Everything here is safe to call from either."""

import contextlib
import threading


class Wakeup:
    """Lets the tick's thread sleep until there is something to do."""

    def __init__(self) -> None:
        # An Event is not safe in a signal handler, and a SimpleQueue can wait for ever if its timeout is tiny.
        self._unwoken = threading.Lock()
        self._unwoken.acquire()

    def wake(self) -> None:
        with contextlib.suppress(RuntimeError):  # An earlier call has released it.
            self._unwoken.release()

    def sleep(self, seconds: float) -> None:
        """Return after that long, or as soon as `wake` has been called since the last return."""
        self._unwoken.acquire(timeout=max(0, seconds))


class StopRequest:
    """Remembers the first signal that asked this process to stop. It is true once there has been one."""

    def __init__(self, wakeup: Wakeup) -> None:
        self.signal: int | None = None
        self._wakeup = wakeup

    def make(self, signal: int) -> None:
        self.signal = self.signal or signal
        self._wakeup.wake()

    def __bool__(self) -> bool:
        return self.signal is not None
