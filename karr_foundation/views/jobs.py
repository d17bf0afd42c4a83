"""Says where each job stands."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ..hub.hub import Hub
from ..model import job_results
from ..model.chain import Header
from ..model.job import CLOCK_SLACK, Job
from ..model.machines import MachineRecord
from ..model.own_summary import OwnRun
from ..model.stamps import stamp
from . import history, own_jobs, queues
from .history import ChainRow
from .own_jobs import MachineRow

_RECENT_CHAINS = 20  # A last success among these is read from the history, which knows more of it than the job does.


class JobView(NamedTuple):
    """One job with its next time, the last chains that it has started, and what a monitor should know."""

    job: Job
    next_times: list[int]
    last: ChainRow | None
    last_success: ChainRow | None
    now: float
    problem: str | None
    machines: Sequence[MachineRow] = ()
    """For a job with `each_machine`. Its `last` is then the worst of theirs, and its `last_success` the oldest."""

    @classmethod
    def of(cls, hub: Hub, job: Job, now: float) -> "JobView":
        times = [] if job.paused is not None else job.next_times(now, 3)
        if job.each_machine:
            machines = own_jobs.rows(job, hub.machines.all(), now)
            last, success = (_of_run(job, pick(machines)) for pick in (own_jobs.worst_last, own_jobs.oldest_success))
            return cls(job, times, last, success, now, own_jobs.problem(job, machines, now), machines)
        rows = list(job_results.worth_reading(job, history.of_name(hub, job.name), _RECENT_CHAINS))
        last = rows[0] if rows else _remembered(job, "last")
        success = rows[-1] if rows and rows[-1].state == "done" else _remembered(job, "success")
        return cls(job, times, last, success, now, problem(job, now))

    def plain(self) -> dict[str, Any]:
        """Return the job as `--json` and the library give it."""
        job = self.job
        return {
            "name": job.name,
            "schedule": list(job.expressions),
            "timezone": job.timezone,
            "catch_up": job.catch_up,
            "overlap": job.overlap,
            "each_machine": list(job.each_machine),
            "machines": [row.plain() for row in self.machines],
            "paused": job.paused,
            "signed": job.signature is not None,
            "by": job.by,
            "set": job.set_name,
            "source": job.source.fields or None,
            "next": [stamp(time) for time in self.next_times],
            "last": self.last.plain() if self.last else None,
            "last_success": self.last_success.plain() if self.last_success else None,
            "passed_over": [
                {**p._asdict(), "first": stamp(p.first), "last": stamp(p.last)} for p in job.passed(self.now)
            ],
            "queue": [queues.plain(start) for start in job.queue.waiting],
            "dropped": [{"start": start.number, "reason": start.dropped} for start in queues.lately_dropped(job)],
            "problem": self.problem,
            "claimed_ahead": stamp(ahead) if (ahead := job.claimed_ahead(self.now)) else None,
            "document": job.document,
        }


def _remembered(job: Job, which: job_results.Which) -> ChainRow | None:
    """Return a result that the job has stored, as a row without parameters and counts."""
    result = job_results.remembered(job, which)
    return ChainRow(job.name, result.header, result.state, {}, result.seconds) if result else None


def _of_run(job: Job, run: OwnRun) -> ChainRow | None:
    return ChainRow(job.name, Header(id=run.id, created=run.created), run.state, {}, run.seconds) if run else None


def problem(job: Job, now: float, records: Sequence[MachineRecord] = ()) -> str | None:
    """Say why the job's last scheduled time has not started, if it should have.

    For a job with `each_machine`, say where it needs a person, going by the machines' `records`.
    """
    if job.each_machine:
        return own_jobs.problem(job, own_jobs.rows(job, records, now), now)
    if job.paused is not None or not job.expressions:
        return None
    if job.cursor(now + CLOCK_SLACK) is None:
        return f"added in the future ({job.added}), and starts nothing until then: check the clocks, and add it again"
    if first := job.due_since(now):
        why = "waits for its last chain" if job.waiting else job.blocked or "no machine has started it"
        return f"due since {job.schedule.local(first)}, but {why}" if job.blocked or now - first > CLOCK_SLACK else None
    passed = job.last_passed(now)
    return f"{passed.why} {job.schedule.local(passed.last)}" if passed else None
