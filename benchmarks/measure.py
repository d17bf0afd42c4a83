"""Runs the workloads and prints their figures as a Markdown table."""

import argparse
import os
import platform
import tempfile
from pathlib import Path

import crowd
import five_weeks
import growth
import job_queue
import jobs
import own_jobs
import peers
import releases
import shared_output
import web
import workers
import workloads
import year
from bench import Bench, command

WORKLOADS = {
    "line": workloads.line,
    "wide": workloads.wide,
    "remote": workloads.remote_line,
    "gitea": workloads.gitea_step,
    "latency": workloads.slow_remote,
    "machines": workloads.four_machines,
    "idle": workloads.idle,
    "crowd": crowd.overlapping_ticks,
    "hop": workers.hop,
    "idle-worker": workers.idle,
    "worker-memory": workers.memory,
    "exec": workers.exec_on_many,
    "each-machine": own_jobs.hundred_workers,
    "prechecks": workloads.prechecks,
    "scale": growth.scale,
    "big-remote": growth.big_remote,
    "live-step": growth.live_step,
    "against-0.2": releases.against_0_2,
    "against-0.1": releases.against_0_1,
    "year": year.nightly,
    "jobs": jobs.crowded_hub,
    "sync": jobs.sync_and_start,
    "queue": job_queue.costs,
    "pages": web.pages,
    "long-log": web.long_log,
    "browsers": web.browsers,
    "output": shared_output.costs,
    "job-year": jobs.quarter_hourly_year,
    "five-weeks": five_weeks.one_minute_jobs,
    "five-weeks-full": five_weeks.with_all_objects,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", help=f"any of {', '.join(WORKLOADS)}; default: all")
    parser.add_argument("--repeat", type=int, default=5, help="runs behind each median; long workloads take fewer")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - WORKLOADS.keys():
        parser.error(f"no such workload: {', '.join(unknown)}")
    git = command(Path.cwd(), "git", "--version").output.strip()
    others = f"; {peers.versions()}" if {"line", "wide"}.intersection(arguments.names or WORKLOADS) else ""
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, {git}{others}")
    print("\n| Workload | Measure | Figure |\n|---|---|---|")
    for name in arguments.names or WORKLOADS:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            for measure, figure in WORKLOADS[name](Bench(Path(folder), arguments.repeat)):
                print(f"| {name} | {measure} | {figure} |", flush=True)


if __name__ == "__main__":
    main()
