"""Keeps one attempt's output on this machine, and shares as much of it as the step or the config asks for."""

import contextlib
from pathlib import Path

from ...git import objects
from ...hub import generations
from ...machine import output, output_retention
from ...machine.upload_queue import Upload
from ...model import attempt_records
from ...model.chain import Chain
from ...model.step import Result, SharedLog, Step
from ..context import MachineContext


class OutputKeeper:
    """Keeps output in a file, and shares none. The attempt's thread calls `open`, `write`, `result` and `close`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.is_superseded = False
        """Whether the step no longer waits for the attempt's result, so that nothing in that result will be stored."""
        self._file = output.OutputFile(path)

    def open(self) -> None:
        self._file.open()

    def write(self, chunk: bytes) -> None:
        """Keep a chunk that has been masked."""
        self._file.write(chunk)

    def result(self) -> Result:
        """Return what the step stores of the output, now that all of it has been written."""
        return Result()

    def close(self) -> None:
        self._file.close()


class StepOutputKeeper(OutputKeeper):
    """Keeps the output of a claimed step. Make it on the tick's thread."""

    def __init__(self, machine: MachineContext, chain: Chain, step: Step) -> None:
        super().__init__(output.path_of(machine.state, str(step.chain), step.id, step.attempts))
        name, started = chain.history_name, step.claim.log_at
        self._mark = output_retention.file_under(machine.state, name, str(step.chain))
        self._uploader, self._queue, self._warn = machine.uploader, machine.uploader.queue, machine.warn
        self._shares_its_end = started is not None or bool(machine.config.sharing_of(step))
        self._room = attempt_records.room_for_output(step)
        self._running: contextlib.ExitStack | None = None
        self._upload: Upload | None = None
        if started is not None:
            generation = generations.current(machine.hub.repository).get(name, 0)
            file = str(self.path.relative_to(machine.clone_state))
            self._upload = Upload(str(step.token), name, str(step.chain), started, generation, file)

    def open(self) -> None:
        super().open()
        if self._upload:
            with contextlib.suppress(OSError):  # `result` tries again.
                self._running = self._queue.add(self._upload)
            self._uploader.call()

    def result(self) -> Result:
        self._file.close()
        excerpt, log = self._file.excerpt() if self._shares_its_end else None, SharedLog()
        if self._upload and not self._file.fits(self._room):
            try:  # The blob's id follows from its content, so the result need not wait for the upload.
                content = self.path.read_bytes()
                id = objects.id_of("blob", content, self._uploader.git.hash_name)
                too_large = len(content) > self._uploader.config().keep_output
                log = SharedLog(id=id, size=self._file.printed, too_large=too_large)
                self._running = self._running or self._queue.add(self._upload)
            except OSError as error:
                self._warn(f"only the end of the output in {self.path} is shared: {error}")
        elif self._upload and not self.is_superseded:
            with contextlib.suppress(OSError):
                self._queue.remove(self._upload.token)
        return Result(output=excerpt, log=log)

    def close(self) -> None:
        super().close()
        output_retention.count(self._mark, self._file.printed)
        if self._running:
            self._running.close()
            self._uploader.call()
