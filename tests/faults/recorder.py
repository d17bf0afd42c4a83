"""Notes when things happen in a fault run, by this process's clock, which no fault touches."""

import os
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from tests.support.fleet import HUB

_GLANCE = 0.25
_GLANCES_PER_SAMPLE = 4


class Recorder:
    """Follows some files and the remote's refs on a thread of its own, since the person's commands can take seconds."""

    def __init__(self, remote, gauge):
        """`gauge` is told when each listing of the refs has begun and ended."""
        self.lines = {}
        """The (time, text) of each line in each file."""
        self.samples = []
        """Each (time, changes) of the chains' refs, about a second apart. A ref that has gone maps to None."""
        self._remote, self._gauge, self._refs = remote, gauge, {}
        self._open, self._lock, self._is_over = {}, threading.Lock(), threading.Event()
        self._thread = ThreadPoolExecutor(1)
        self._env = dict(os.environ)  # To start git with the live one fails while another thread changes it.

    def __enter__(self):
        self._watching = self._thread.submit(self._watch)
        return self

    def __exit__(self, *_):
        self._is_over.set()
        self._thread.shutdown()
        self._watching.result()  # If the thread has died, the times are wrong, and would blame the program.
        for path in list(self._open):
            self.leave(path)

    def follow(self, path):
        """Return the list to which the file's lines are added as they come."""
        path.touch()
        with self._lock:
            self._open[path], self.lines[path] = 0, []
        return self.lines[path]

    def leave(self, path):
        with self._lock:
            self._read(path)
            del self._open[path]

    def _watch(self):
        glances = 0
        while not self._is_over.wait(_GLANCE):
            with self._lock:
                for path in self._open:
                    self._read(path)
            if (glances := glances + 1) % _GLANCES_PER_SAMPLE == 0:
                self._sample()

    def _read(self, path):
        with path.open("rb") as file:
            file.seek(self._open[path])
            lines = file.read().split(b"\n")[:-1]
        self._open[path] += sum(len(line) + 1 for line in lines)
        self.lines[path] += [(time.time(), line.decode(errors="replace")) for line in lines]

    def _sample(self):
        listing = ["git", "for-each-ref", "--format=%(refname) %(objectname)", HUB + "chain/", HUB + "chains/"]
        began = time.time()
        done = subprocess.run(listing, cwd=self._remote.path, env=self._env, capture_output=True, text=True)
        self._gauge(began, time.time())
        if done.returncode == 0:  # It can fail while `git gc` packs the refs.
            refs = dict(map(str.split, done.stdout.splitlines()))
            self.samples.append((time.time(), {ref: refs.get(ref) for ref, _ in refs.items() ^ self._refs.items()}))
            self._refs = refs
