"""Sums a hub up in numbers, in the text format of Prometheus."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, get_args

from ..hub.hub import Hub
from ..model import job_results, stamps
from ..model.reporting.alerts import AlertKind, ListedKind
from ..model.reporting.findings import Finding
from .history import ChainRow
from .jobs import JobView

_NEVER_PROBLEMS = {"question_waiting", "chain_done", "cleanup_dropped", "agent_failing", "clock_ahead"}
_NEVER_PROBLEMS |= {"machine_recovered", "chain_paused", "job_paused", "machine_paused", "job_unheard", "request_unmet"}


class Gauge(NamedTuple):
    """One metric, with a value for each text of its label. The text "" stands for no label."""

    name: str
    meaning: str
    label: str
    values: Mapping[str, float | None]
    """A value that is not known is None, and is left out."""


def gauges(hub: Hub, found: Sequence[Finding], now: float, *, is_reachable: bool) -> list[Gauge]:
    """Return every metric. Each kind of problem is there even at 0, so that a rule on it never lacks its series."""
    problems = {kind: 0 for kind in (*get_args(AlertKind), *get_args(ListedKind)) if kind not in _NEVER_PROBLEMS}
    for kind in (finding.alert.event for finding in found if finding.severity == "problem"):
        problems[kind] = problems.get(kind, 0) + 1
    jobs = {job.name: JobView.of(hub, job, now) for job in hub.jobs.all()}
    ended = {name: result for name, view in jobs.items() if (result := _last_ended(hub, view))}
    # The label for a job is `name`, since Prometheus gives `job` a meaning of its own.
    return [
        Gauge("health_timestamp_seconds", "When these metrics were made.", "", {"": int(now)}),
        Gauge("hub_reachable", "1 if the hub could be pulled, and otherwise 0.", "", {"": int(is_reachable)}),
        Gauge("problems", "How many problems of each kind need a person.", "kind", problems),
        Gauge(
            "job_last_success_timestamp_seconds",
            "When the job's last successful chain ended, or 0 if none has.",
            "name",
            {name: _end_of_last_success(view) for name, view in jobs.items()},
        ),
        Gauge(
            "job_last_result",
            "1 if the job's last chain that has ended is done, and otherwise 0.",
            "name",
            {name: int(row.state == "done") for name, row in ended.items()},
        ),
        Gauge(
            "job_last_duration_seconds",
            "How long the job's last chain that has ended took.",
            "name",
            {name: row.seconds for name, row in ended.items()},
        ),
        Gauge(
            "machine_last_seen_timestamp_seconds",
            "When the machine's worker last renewed its record.",
            "machine",
            {record.name: stamps.seconds(record.seen) for record in hub.machines.all()},
        ),
    ]


def lines(metrics: Sequence[Gauge]) -> Iterator[str]:
    """Yield the lines of the text format."""
    for name, meaning, label, values in metrics:
        yield f"# HELP karr_{name} {meaning}"
        yield f"# TYPE karr_{name} gauge"
        for text, value in values.items():
            escaped = text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
            if value is not None:
                yield f'karr_{name}{{{label}="{escaped}"}} {value}' if label else f"karr_{name} {value}"


def _last_ended(hub: Hub, view: JobView) -> ChainRow | job_results.JobResult | None:
    """Return a job's last chain, or while that is still going, the one before it."""
    present = hub.summary(view.job.name)
    if view.last and view.last.header.id == present.header.id and present.is_still_going:
        return job_results.remembered(view.job, "last")
    return view.last


def _end_of_last_success(view: JobView) -> float:
    row = view.last_success
    return (stamps.seconds(row.header.created) or 0) + (row.seconds or 0) if row else 0
