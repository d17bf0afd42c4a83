"""Checks whether this machine can work on its hub."""

import os
import re
import shutil
import stat
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from ..errors import KarrError, RemoteError
from ..execution.attempts.recovery import silent_steps
from ..execution.context import MachineContext, find_hub
from ..execution.upkeep import own_files
from ..git import packing
from ..git.process import Launcher
from ..hub.extra import EXTRA
from ..hub.hub import Hub
from ..local import checking, files
from ..machine import availability, child, notify, secrets, workdir
from ..machine import config as configs
from ..model.chain import Chain
from ..model.own_jobs import pauses_nothing
from ..model.words import listed, plural
from .fleet import machine_views
from .jobs import problem
from .launchers import Launchers, programs_of
from .steps import step_views

_OLDEST_GIT = (2, 39)
_SSH_URL = re.compile(r"ssh://|[^/]+:(?!//)")


Status = Literal["ok", "warn", "fail"]


class Finding(NamedTuple):
    """The result of one check."""

    status: Status
    check: str
    detail: str


Findings = Iterator[tuple[Status, str]]


def examine(hub: str | None, config: str | None) -> tuple[list[Finding], Launchers | None]:
    """Run every check, and return the findings with the ways to start ticks, if there is a hub to tick."""
    findings: list[Finding] = []

    def check(name: str, examination: Callable[[], Findings]) -> bool:
        before = len(findings)
        try:
            for status, detail in examination():
                findings.append(Finding(status, name, detail))
        except (KarrError, OSError) as error:
            findings.extend(Finding("fail", name, line) for line in str(error).splitlines())
        return all(finding.status != "fail" for finding in findings[before:])

    def warn(message: str) -> None:
        if all(finding.detail != message for finding in findings):
            findings.append(Finding("warn", "hub", message))

    check("git", _git)
    check("bash", _bash)
    if not check("config", lambda: _config(configs.load(config))):
        return findings, None
    settings = configs.load(config)
    try:
        git = find_hub(hub, settings)
    except KarrError as error:
        return [*findings, Finding("fail", "hub", str(error))], None
    with git:
        machine = MachineContext(Hub(git, warn), settings)
        for name, examination in (
            ("hub", _hub),
            ("remote", _remote),
            ("agents", _agents),
            ("boards", _boards),
            ("secrets", _secrets),
            ("chains", _chains),
            ("jobs", _jobs),
            ("machines", _machines),
            ("notify", _notify),
        ):
            check(name, lambda: examination(machine))  # noqa: B023
        machine.forget()
        return findings, Launchers.of(machine)


def _git() -> Findings:
    version = Launcher(Path("/")).run("--version").out.decode(errors="replace").strip()
    recent = tuple(map(int, re.findall("[0-9]+", version)[:2])) >= _OLDEST_GIT
    yield ("ok", version) if recent else ("fail", f"{version}, but 2.39 or later is needed")


def _bash() -> Findings:
    """Try the bash that runs each `script`. Before 4.1, which macOS still lacks, `-e` ignores a failing `[[`."""
    if not (bash := shutil.which("bash")):
        yield "warn", "bash is not on PATH, so a `script` fails here unless a #! line names another program"
        return
    trial = child.Command("bash -euo pipefail -c '[[ a == b ]]; true'", Path("/"), child.inherited_environment(), 30)
    if child.run(trial, lambda output: None).code:
        yield "ok", bash
    else:
        mend = "put bash 4.1 or later first on PATH, or write `[[ … ]] || exit 1`"
        yield "warn", f"{bash} lets a `script` go on after a failing [[ … ]] or (( … )); {mend}"


def _config(config: configs.Config) -> Findings:
    labels = ", ".join(sorted(config.labels))
    yield "ok", f"{config.path}{'' if config.exists else ' is absent, which is fine'}; labels: {labels}"
    yield from (("warn", warning) for warning in config.warnings)
    for path in map(config.resolve, (*config.dirs, *config.scan)):
        if not os.path.isdir(path):
            yield "warn", f"{path} is listed, but is not a directory"
    if (signers := config.allowed_signers) and not (os.access(signers, os.R_OK) and shutil.which("ssh-keygen")):
        yield "warn", f"no chain will run: trust needs ssh-keygen and a readable {signers}"
    elif signers:
        yield "ok", f"only chains and jobs that are signed with a key in {signers} run here"
    if (approvers := config.approvers) and not os.access(approvers, os.R_OK):
        yield "warn", f"no step after a signed approval will run: {approvers} cannot be read"
    elif approvers and signers and approvers.resolve() == signers.resolve():
        yield "warn", f"{approvers} is also the file of allowed signers, so each approver can sign chains too"
    elif approvers:
        yield "ok", f"signed approvals are checked against {approvers}"


def _hub(machine: MachineContext) -> Findings:
    with machine.hub.alone():
        yield "ok", str(machine.hub.directory)
    yield from (("fail", problem) for problem in own_files.ownership_problems(machine))
    common = machine.hub.repository.common_directory
    folders = (path for top in ("objects", "refs") for path in files.unusable(common / top, depth=3) if path.is_dir())
    if folder := next(folders, None):
        yield "fail", files.ownership_problem(folder, machine.hub.directory)
    for path, _, cause in checking.damaged(machine.state):
        yield "warn", f"{path} is damaged ({cause}); the next tick sets that aside"
    if why := packing.trouble(machine.hub.repository):
        yield "warn", why
    if parked := machine.hub.parked_refs():
        yield "warn", f"versions that lost a conflict are kept in {listed(parked, 3)}"


def _remote(machine: MachineContext) -> Findings:
    hub = machine.hub
    if not (url := hub.remote_url):
        if others := hub.unused_remotes:
            yield "warn", f"only origin is used, not {listed(others)}"
        else:
            yield "ok", "none; this clone is the whole fleet"
        return
    hub.check_remote()
    yield "ok", f"{url} can be fetched, and takes atomic pushes that create, replace and delete refs"
    yield from _extra_refs(hub)
    yield from _protocol(hub, url)
    if hub.unpublished:
        yield "warn", f"{plural(hub.unpublished, 'ref')} only in this clone; `sync` publishes them"
    if os.environ.get("SSH_AUTH_SOCK") and _SSH_URL.match(url):
        yield "warn", "cron will not have your ssh agent; check with: env -u SSH_AUTH_SOCK git karr-chain doctor"


def _extra_refs(hub: Hub) -> Findings:
    try:
        hub.check_extra_refs()
    except RemoteError as error:
        cost = "Work goes on, but the audit and shared logs stay in each clone, "
        cost += "and old run logs stay in the hub and slow each fetch"
        yield "warn", f"under {EXTRA}, {error}. {cost}; allow the same pushes there as to the hub's refs"
    else:
        yield "ok", f"it takes the same pushes under {EXTRA}"


def _protocol(hub: Hub, url: str) -> Findings:
    if (version := hub.remote_protocol()) == 2:
        yield "ok", "fetches speak git's protocol 2"
        return
    if hub.repository.launcher.run("config", "protocol.version").out.strip() not in (b"", b"2"):
        mend = "run `git config protocol.version 2` in this clone"
    elif _SSH_URL.match(url):
        mend = "add `AcceptEnv GIT_PROTOCOL` to the server's sshd_config, and reload sshd"
    else:
        mend = "the server needs git 2.18 or later, and a web server must pass the Git-Protocol header on to it"
    yield "warn", f"fetches speak git's protocol {version}, so each lists every ref of the remote. For 2, {mend}"
    if not hub.remote_offers_objects_by_id():
        mend = "run `git config uploadpack.allowAnySHA1InWant true` in the remote's repository"
        yield "warn", f"it sends no object by its id, so `output` downloads other shared logs along with one; {mend}"


def _agents(machine: MachineContext) -> Findings:
    roster = machine.agents
    yield from (("fail", f"{name}: {why}") for name, why in roster.broken.items())
    for name, agent in roster.agents.items():
        if word := next((program for program in programs_of(agent) if not shutil.which(program)), None):
            yield "fail", f"{name}: {word} is not an executable on this machine"
        elif outage := availability.outage(machine.config, name, time.time()):
            yield "warn", outage
        else:
            yield "ok", f"{name} ({agent.kind}{', coordinator' if name in roster.coordinators else ''})"
    shorthand = machine.config.values.get("claude") and "claude_permission_mode" not in machine.config.values
    bypassing = [name for name, agent in roster.agents.items() if agent.bypasses] + ["claude: true"] * bool(shorthand)
    if bypassing and os.geteuid() == 0:
        mend = "run as another user, or set permission_mode"
        yield "warn", f"{listed(bypassing)}: Claude Code refuses bypassPermissions as root; {mend}"
    if (default := machine.config.default_agent) and default not in roster.broken:
        roster.named(default)
    if len(roster.coordinators) > 1:
        roster.coordinator()
    if not (roster.agents or roster.broken):
        yield "ok", "none are named; only ticket steps and the coordinator need one"


def _boards(machine: MachineContext) -> Findings:
    for directory in filter(workdir.has_settings, machine.config.repositories()):
        if workdir.settings(directory).get("on_idle") == "always-run":
            yield "warn", f"{directory}: on_idle: always-run has no effect, since no agent runs without a card"


def _secrets(machine: MachineContext) -> Findings:
    for name, source in machine.config.secrets.items():
        try:
            value = secrets.read(machine.config, name, machine.environment)
        except KarrError as error:
            yield "fail", str(error)
            continue
        doubts = [secrets.why_too_short(name, value)]
        if "file" in source and (path := machine.config.resolve(source["file"])).stat().st_mode & stat.S_IROTH:
            doubts.append(f"{name}: every user may read {path}; chmod 600 it")
        yield from [("warn", doubt) for doubt in doubts if doubt] or [("ok", f"{name} can be read")]


def _chains(machine: MachineContext) -> Findings:
    machine.hub.reload()
    machine.hub.mailbox.all()
    for chain in machine.hub.summaries():
        stuck = list(_stuck(machine, live)) if (live := machine.hub.live_chain(chain.name)) else []
        yield from (("warn", f"{chain.label}: {why}") for why in stuck[:10])
        if len(stuck) > 10:
            yield "warn", f"{chain.label}: and {len(stuck) - 10} more"
        if not stuck:
            yield "ok", f"{chain.label}: {chain.state}"


def _stuck(machine: MachineContext, chain: Chain) -> Iterator[str]:
    """Yield each reason for which a chain will not finish by itself."""
    yield from filter(None, (chain.fault or machine.distrust(chain), *chain.broken.values()))
    if chain.overdue(time.time()):
        yield "it is past its deadline"
    silent = silent_steps(machine, chain, [step for step in chain.having("running") if not step.is_calling])
    for step, reason, *_ in step_views(machine, chain, [*chain.failures(), *silent, *chain.ready()]):
        if reason and (step.state != "pending" or reason.obstructed):
            gone = "; it has been silent for its whole lease" if step.state == "running" and step.claim.lease else ""
            yield f"step {step.id} is {step.state}: {reason.text}{gone}"


def _jobs(machine: MachineContext) -> Findings:
    yield from (("warn", why) for why in machine.hub.jobs.broken().values())
    own = {job.name for job in machine.hub.jobs.all() if machine.config.runs_by_itself(job.each_machine)}
    if idle := sorted(machine.config.paused_jobs - own):
        yield "warn", pauses_nothing(idle)
    for job in machine.hub.jobs.all():
        if why := problem(job, time.time(), machine.hub.machines.all()):
            yield "warn", f"job {job.name}: {why}"
        if machine.config.allowed_signers and not job.signature:
            yield "warn", f"job {job.name} is not signed, so this machine will not run it"


def _machines(machine: MachineContext) -> Findings:
    yield from (("warn", why) for why in (*machine.hub.machines.broken(), *machine.hub.pools.broken().values()))
    for view in machine_views(machine.hub, time.time()):
        yield from (("warn", f"{view.record.name}: {problem}") for problem in view.problems)
        if view.state != "alive":
            yield "warn", f"{view.record.name} is {view.state}"


def _notify(machine: MachineContext) -> Findings:
    if waiting := notify.waiting(machine.state):
        yield "warn", f"{plural(len(waiting), 'event')} not yet accepted by the notify command"
