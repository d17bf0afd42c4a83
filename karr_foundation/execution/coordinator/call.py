"""Calls the coordinator agent, once in the whole fleet for a set of requests."""

import json
import time
from collections.abc import Sequence
from typing import NamedTuple

from ...errors import InvalidDocument, KarrError
from ...hub import planner
from ...hub.planner import TurnWriter
from ...machine import agent_output, agents, availability, output, workdir
from ...machine.agents import Agent
from ...machine.child import Exit
from ...machine.config import host_name
from ...model import stamps
from ...model.claims import COORDINATOR_TURN
from ...model.record import replace
from ...model.reporting import replanning
from ...model.reporting.replanning import ReplanRequest
from ...model.running import spending
from ...model.running.attempt import Outcome
from ...model.step import DEFAULT_TIMEOUT
from ...model.work import COORDINATOR, AgentRun
from ..attempts.attempt import Attempt
from ..attempts.leases import Lease, LeaseKeeper
from ..attempts.output_keeper import OutputKeeper
from ..attempts.recovery import Recovery
from ..context import MachineContext
from ..kinds.decisions import RunCommand
from .prompt import coordinator_prompt


class CallReport(NamedTuple):
    """The result of trying to call the coordinator."""

    text: str
    changed_something: bool = False
    topic: str | None = None
    """If `text` holds a countdown, this is a fixed key for it, so that `run` prints the message only once."""


class CoordinatorCall:
    """Claims the fleet-wide coordinator turn, runs the agent under a lease like a step, and records the end."""

    def __init__(self, machine: MachineContext, recovery: Recovery, leases: LeaseKeeper, agent: Agent) -> None:
        self._machine, self._hub = machine, machine.hub
        self._recovery = recovery
        self._leases = leases
        self._agent = agent
        self._writer = TurnWriter(machine.hub, host_name(), agent.name)
        self._token = stamps.token()
        self._editions: dict[str, str] = {}

    def make(self, requests: Sequence[ReplanRequest]) -> CallReport:
        """Call the agent if a call is due."""
        machine, journal = self._machine, self._recovery.journal
        if why := availability.outage(machine.config, str(self._agent.name), time.time()):
            return CallReport(f"the coordinator must wait: {why}", topic="outage")
        spent = {request.name: spending.cost_limit_reached(self._hub.chain(request.name)) for request in requests}
        if not (requests := [request for request in requests if not spent[request.name]]):
            return CallReport(f"the coordinator is not called for a chain at its limit: {next(iter(spent.values()))}")
        claimed_at = time.monotonic()
        if why := self._writer.decide(lambda: self._take_turn(requests)):
            return CallReport(why)
        lease = self._leases.hold(self._token, COORDINATOR_TURN, claimed_at)
        names = sorted({request.name for request in requests})
        before = self._changeable(names)
        log = OutputKeeper(output.path_of(machine.state, f"coordinator-{self._writer.run}", "call", 1))
        outcome = self._await(Attempt(machine, journal, self._leases, self._token, self._command(requests), log), lease)
        ended = self._writer.decide(lambda: self._end_turn(outcome, changed=self._changeable(names) != before))
        journal.accounted_for(self._token)
        self._leases.release_all_but(journal.entries)
        self._hub.sync(pull=False)
        if outcome.run and outcome.run.cost_usd:
            self._charge(requests, replace(outcome.run, cost_usd=outcome.run.cost_usd / len(names)))
        return ended._replace(
            text=f"called the coordinator {self._agent.name}: {ended.text} (its output is in {log.path})"
        )

    def _take_turn(self, requests: Sequence[ReplanRequest]) -> str | None:
        """Claim the turn, or say why it is not ours."""
        hub, now, keys = self._hub, time.time(), [request.key for request in requests]
        turn = planner.last_turn(hub)
        if turn.state == "running":
            if not self._recovery.turn_is_lost(turn):
                return f"the coordinator is at work on {turn.claim.host}"
            turn = self._writer.publish_lost(turn)
        questions = self._machine.questions()
        standing = {r.key for chain in hub.live_chains() for r in replanning.requests(chain, questions, now)}
        if not standing.issuperset(keys):
            return "that has changed meanwhile"
        # Keep the last turn's requests that still stand, or a machine that trusts more chains would see them as new.
        keys = sorted({*keys, *standing.intersection(turn.request_keys)})
        if not replanning.call_due(turn, keys, now):
            again = f"; next call at {turn.not_before}" if turn.fruitless else ""
            return f"the coordinator has been called for this ({turn.detail}){again}"
        self._editions = {request.name: hub.chain(request.name).edition for request in requests}
        self._recovery.note_claim(self._token, COORDINATOR_TURN)
        begun = replanning.turn_begun(turn, keys, self._machine.claim(self._token))
        self._writer.publish_begun(begun, requests[0].chain, {request.name for request in requests})
        return None

    def _await(self, attempt: Attempt, lease: Lease) -> Outcome:
        attempt.start(lease)
        try:
            while not attempt.finished:
                self._machine.wakeup.sleep(1)
                self._leases.pass_on_warnings()
                if lease.superseded:
                    attempt.stop(Outcome("interrupted", "stopped: its turn was called lost"))
        except BaseException:
            attempt.abandon()
            attempt.conclude()
            raise
        return attempt.conclude()

    def _end_turn(self, outcome: Outcome, *, changed: bool) -> CallReport:
        worked = outcome.ending == "done"
        detail = "changed nothing" if worked and not changed else outcome.detail
        turn = planner.last_turn(self._hub)
        if turn.claim.token == self._token:
            ended = replanning.turn_ended(turn, detail, fruitful=worked and changed, now=time.time())
            self._writer.record_ended(ended, "done" if worked else "failed")
        return CallReport(detail, changed)

    def _charge(self, requests: Sequence[ReplanRequest], share: AgentRun) -> None:
        """Count a share of the call's cost against each chain that it was for, or that has taken its place."""
        holder = self._machine.claim(self._token).holder
        share = replace(share, at=stamps.stamp(time.time()), token=self._token, agent=self._agent.name, machine=holder)
        for name, step in {request.name: request.step for request in requests}.items():
            try:
                planner.charge(self._hub, name, step, share)
            except KarrError as error:
                self._machine.warn(f"the coordinator's cost of ${share.cost_usd:.2f} is not counted: {error}")

    def _command(self, requests: Sequence[ReplanRequest]) -> RunCommand:
        machine, agent, directory = self._machine, self._agent, self._hub.directory
        variables = {"KARR_ROLE": "coordinator", "KARR_TASK": "", "KARR_CLAIM": workdir.claim_name(directory)}
        try:
            timeout = workdir.settings(directory).get("max_runtime", DEFAULT_TIMEOUT)
        except InvalidDocument:
            timeout = DEFAULT_TIMEOUT

        def judge(ended: Exit, said: bytes) -> Outcome:
            error = agent_output.common_error(report := agent_output.report(said), ended.code)
            error = ended.detail if ended.error or ended.timed_out else error
            if not ended.stopped:
                availability.record(machine.config, agent, error, time.time(), machine.warn)
            run = AgentRun(verdict=COORDINATOR, cost_usd=agent_output.figure(report, "cost_usd"))
            outcome = Outcome("errored", f"failed with {error}") if error else Outcome("done", "it made changes")
            return outcome._replace(run=run)

        variables["KARR_CALLED_FOR"] = json.dumps(self._editions)
        variables["PROMPT"] = coordinator_prompt(machine, requests)
        return RunCommand(agent.command, directory, variables, timeout, streams_json=agent.streams_json, judge=judge)

    def _changeable(self, names: Sequence[str]) -> object:
        """Return all that a coordinator can change for these chains, for comparing before and after its call."""
        hub, assignment = self._hub, agents.assignment_path(self._machine.config)
        headers = [hub.chain(name).header for name in names]
        questions = [question for question in hub.mailbox.all() if question.chain_name in names]
        return headers, questions, assignment.read_bytes() if assignment.is_file() else None
