"""Calls the coordinator agent, once in the whole fleet for a set of wants."""

import os
import time
from collections.abc import Mapping, Sequence
from typing import Any

from ..errors import GitError, InvalidDocument
from ..hub import planner
from ..hub.runlog import RunWriter, entry
from ..machine import agent_output, agents, availability, output, sightings, workdir
from ..machine.agents import Agent
from ..machine.child import Exit
from ..machine.config import host_name
from ..model import stamps
from ..model import wants as rules
from ..model.attempt import Outcome
from ..model.step import DEFAULT_TIMEOUT
from ..model.wants import Want
from . import prompts
from .events import Alarm
from .job import Job
from .recovery import Recovery
from .site import Site
from .tick import RENEWALS_PER_LEASE
from .verdicts import Work


class Coordinator:
    def __init__(self, site: Site, recovery: Recovery, alarm: Alarm) -> None:
        self.changed_something = False
        self._site, self._hub = site, site.hub
        self._recovery = recovery
        self._alarm = alarm
        self._log = RunWriter(site.hub.refs, host=host_name(), pid=os.getpid())
        self._token = stamps.token()

    def call(self, agent: Agent, wants: Sequence[Want]) -> str:
        """Call the agent if its turn is due, and say what came of it."""
        if why := availability.outage(self._site.config, str(agent.name), time.time()):
            return f"the coordinator must wait: {why}"
        if why := self._hub.refs.decide(lambda: self._take_turn(agent, wants), pull=False):
            return why
        names = sorted({want.name for want in wants})
        before = self._levers(names)
        log = output.path_of(self._site.state, f"coordinator-{self._log.run}", "call", 1)
        job = Job(self._token, self._work(agent, wants), self._recovery.journal, self._alarm)
        job.start(self._site.environment, log)
        self._keep_turn(job)
        outcome = job.conclude()

        def end_turn() -> str:
            self.changed_something = self._levers(names) != before
            detail = outcome.detail if outcome.verdict != "done" or self.changed_something else "changed nothing"
            turn = planner.turn(self._hub)
            if turn.get("claim", {}).get("token") == self._token:
                fruitful = self.changed_something and outcome.verdict == "done"
                ended = rules.turn_ended(turn, detail, fruitful=fruitful, now=time.time())
                state = "done" if outcome.verdict == "done" else "failed"
                entries = [entry("coordinator", agent=agent.name, state=state, detail=detail), entry("end")]
                self._hub.refs.record(planner.turn_writes(ended) | self._log.writes(entries))
            return detail

        detail = self._hub.refs.decide(end_turn, pull=False)
        self._recovery.journal.accounted_for(self._token)
        self._hub.refs.decide(lambda: self._hub.refs.publish({}), pull=False)
        return f"called the coordinator {agent.name}: {detail} (its output is in {log})"

    def _take_turn(self, agent: Agent, wants: Sequence[Want]) -> str | None:
        """None once the turn is ours; otherwise why it is not."""
        hub, now, keys = self._hub, time.time(), [want.key for want in wants]
        turn = planner.turn(hub)
        if turn.get("state") == "running":
            if not self._is_lost(turn):
                return f"the coordinator is at work on {turn.get('claim', {}).get('host')}"
            turn = rules.turn_ended(turn, "lost", fruitful=False, now=now)
            hub.refs.publish(planner.turn_writes(turn))
        standing = {want.key for name in hub.names() for want in rules.wants(hub.chain(name), hub.mailbox.all(), now)}
        if not standing.issuperset(keys):
            return "that has changed meanwhile"
        # Another machine may trust more chains; leaving its wants out would make them new again.
        keys = sorted({*keys, *standing.intersection(turn.get("wants", ()))})
        if not rules.call_due(turn, keys, now):
            again = f"; next call at {turn.get('not_before')}" if turn.get("fruitless") else ""
            return f"the coordinator has been called for this ({turn.get('detail')}){again}"
        self._recovery.journal.claiming(self._token, "", "", planner.turn_version(hub))
        writes = planner.turn_writes(rules.turn_begun(turn, keys, self._site.claim(self._token)))
        log = self._log.writes([entry("coordinator", chain=wants[0].chain, agent=agent.name, state="running")])
        hub.refs.publish(writes | log, guards={hub.stored(want.name).header_ref for want in wants}, witnesses=log)
        return None

    def _is_lost(self, turn: Mapping[str, Any]) -> bool:
        claim, version = turn.get("claim", {}), {"turn": str(planner.turn_version(self._hub))}
        silence = sightings.silences(self._site.state, "coordinator", version)["turn"]
        return claim.get("token") in self._recovery.dead_turns or silence >= claim.get("lease", 0)

    def _keep_turn(self, job: Job) -> None:
        def renew() -> None:
            turn = planner.turn(self._hub)
            claim = turn.get("claim", {})
            if turn.get("state") == "running" and claim.get("token") == self._token:
                writes = planner.turn_writes({**turn, "claim": {**claim, "beat": claim.get("beat", 0) + 1}})
                self._hub.refs.publish(writes, witnesses=writes)
            else:
                job.stop(Outcome("interrupted", "stopped: its turn was called lost"))

        try:
            while not job.finished:
                self._alarm.wait(self._site.config.lease / RENEWALS_PER_LEASE)
                if not job.finished and not self._alarm.signal:
                    try:
                        self._hub.refs.decide(renew, pull=False)
                    except GitError as error:
                        self._site.warn(str(error))
        except BaseException:
            job.stop(Outcome("interrupted", "interrupted: its tick failed"))
            job.conclude()
            raise

    def _work(self, agent: Agent, wants: Sequence[Want]) -> Work:
        directory = self._hub.git.directory
        variables = {"KARR_ROLE": "coordinator", "KARR_TASK": "", "KARR_CLAIM": workdir.claim_name(directory)}
        try:
            timeout = workdir.settings(directory).get("max_runtime", DEFAULT_TIMEOUT)
        except InvalidDocument:
            timeout = DEFAULT_TIMEOUT

        def judge(ended: Exit, said: bytes) -> Outcome:
            error = agent_output.common_error(agent_output.report(said), ended.code)
            error = ended.detail if ended.error or ended.timed_out else error
            if not ended.stopped:
                availability.record(self._site.config, agent, error, time.time(), self._site.warn)
            return Outcome("errored", f"failed with {error}") if error else Outcome("done", "it made changes")

        variables["PROMPT"] = prompts.coordinator(self._site, wants)
        return Work(agent.command, directory, variables, timeout, None, agent.kind == "claude-code", judge)

    def _levers(self, names: Sequence[str]) -> object:
        assignment = agents.assignment_path(self._site.config)
        return planner.levers(self._hub, names), assignment.read_bytes() if assignment.is_file() else None
