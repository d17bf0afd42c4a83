"""The person of a fault run, who plans, answers, amends and retries, and writes each such wish into the trace."""

import itertools
import json
import time

from tests.faults.evidence import key_of
from tests.faults.keys import give_keys
from tests.faults.plans import CANARIES, JOB, OWN, QUEUED, SERVED, Plans, is_sealed
from tests.faults.team import Team
from tests.support.boards import make_board, put_card
from tests.support.command_line import call

CHAINS = ("", "second", "third")
LONG, LATE, FORGERY = ASIDE = ("long", "late", "forgery")
"""The chains that are not drawn at random."""


class Operator:
    """Looks at the remote itself, and acts from a clone of its own. A command may find that the fleet has moved on."""

    def __init__(self, fleet, graphs, dice, lease, sorts):
        self.clone, self._dice, self._trace = fleet.clone("operator"), dice, fleet.trace
        self._intruder, self.team = fleet.clone("intruder"), Team(fleet)
        self.trust = give_keys(fleet, self.clone, self._intruder)
        self.intrusions = set()
        """The signed approvals that the intruder has answered."""
        self.app, self._cards = make_board(fleet.bare("app.git"), cards=[]), itertools.count(1)
        self.app.write("refs/heads/main", "The first commit\n")
        self.app.git("symbolic-ref", "HEAD", "refs/heads/main")
        self.plans = Plans(graphs, fleet.trace, lease, self._new_card, sorts)
        self.replaced = set()
        """The steps that were replaced while they may have been running."""
        self.hub = fleet.remote.store().hub
        self._documents = {name: [] for name in CHAINS}
        self._mended, self._jobs = set(), {}
        self._answers = {False: itertools.cycle(("no", "yes", "yes")), True: itertools.cycle(("yes", "yes", "no"))}
        """The answers to plain questions, and to signed approvals. Even a short run gets the one that tests most."""
        self._requests = itertools.count()
        self.heard = []
        """The (time, text) of what each command has printed as errors."""

    def add_jobs(self, canary_period):
        for document, period in self.plans.jobs(canary_period):
            if document["name"] == JOB:
                self.team.define(document)
                self.resync(code=0)
            else:
                self._add_job(document, code=0)
            self._jobs[document["name"]] = int(time.time() // period + 1) * period, period

    def resync(self, code=None):
        """Change the script of the frequent job. A sync that fails, as under a lock file, is not repeated."""
        self.team.change_the_script()
        self.command("", "job", "sync", self.team.folder, "--sign", code=code)
        return True

    def add_served_jobs(self):
        for name in SERVED:
            self._add_job(self.plans.served_job(name), code=0)

    def define_the_queued_job(self, *, has_extra):
        return self._add_job(self.plans.served_job(QUEUED, has_extra=has_extra))

    def add_own_job(self, period):
        self._add_job(self.plans.own_job(period), code=0)

    def own_job_is_heard_by(self):
        self.hub.reload()
        return {record.name for record in self.hub.machines.all() if OWN in record.own_jobs}

    def request(self):
        """Ask the workers to start their own job. The mark tells this request's runs from any other's."""
        return self.command("", "job", "start", OWN, "-p", f"MARK=request{next(self._requests)}")

    def remove_jobs(self):
        """Remove the jobs, and return the range of the times that each has had."""
        end = int(time.time())
        for name in (*self._jobs, OWN):
            if not self.command("", "job", "remove", name):  # The checker hears of a false alarm all the same.
                self.command("", "sync", "--accept-remote")
                self.command("", "job", "remove", name, code=0)
        return {name: range(first, end, period) for name, (first, period) in self._jobs.items()}

    def keep_a_worker_busy(self):
        if not self.hub.chain(LONG).is_still_going():
            self.command(LONG, "plan", "--sign", self._file([self.plans.long_step()]))

    def is_a_worker_busy(self):
        self.hub.reload()
        return bool(self.hub.chain(LONG).having("running"))

    def plan_aside(self, name, steps):
        """Plan a chain that a fault needs, over whatever is left of the last. It may be removed at any time."""
        self.replaced.update(step["id"] for step in steps)
        return self.command(name, "plan", "--force", "--sign", self._file(steps))

    def look_after(self, size):
        """Answer, and retry the failed steps of a chain that has come to rest, once; after that, plan the next."""
        self.answer()
        for name in CHAINS:
            chain = self.hub.chain(name)
            self._cancel_slow_calls(chain)
            if chain.fault or self.unsettled(name):
                continue
            failed = [step.id for step in chain.failures() if step.id not in self._mended and not step.is_group]
            if failed and self._dice.random() < 0.8:
                self._mended.update(failed)
                for step in (chain.steps[id] for id in failed if chain.steps[id].job and self._dice.random() < 0.7):
                    self._mend_the_called(step)
                self._steer(name, failed, "retry", *failed)
            else:
                self.replaced.update(id for id, s in chain.steps.items() if s.state == "pending" or s.result.lost)
                self._plan(name, size)

    def answer(self):
        """Answer each question, and retry each lost step that holds up a queue.

        The first answer to a signed approval is the intruder's, who says yes. That is not noted as an answer.
        """
        self.hub.reload()
        for chain in filter(None, map(self.hub.live_chain, SERVED)):
            if lost := [step.id for step in chain.having("failed") if step.may_be_running]:
                self._retry_in_job(chain, lost)
        for question in self.hub.mailbox.all():
            if question.reply or not self.hub.mailbox.counts(question):
                continue
            if question.ask.approvers and question.ask.step not in self.intrusions:
                if call(self._intruder, "answer", question.id, "yes", "--sign", code=None).returncode == 0:
                    self.intrusions.add(question.ask.step)
                else:
                    call(self._intruder, "sync", "--accept-remote", code=None)  # Nobody tells it of a rewind.
                continue
            word = next(self._answers[bool(question.ask.approvers)])
            self._note(word, [question.ask.step])
            self.command("", "answer", question.id, word, *["--sign"] * bool(question.ask.approvers))

    def unsettled(self, *names):
        """The ids of the steps that are running or ready. Without names, also the jobs in which a start waits."""
        chains = filter(None, map(self.hub.live_chain, names or (*CHAINS, *ASIDE, JOB, *CANARIES, *SERVED)))
        queues = [] if names else [job.name for job in self.hub.jobs.all() if job.queue.first]
        return [step.id for chain in chains for step in (*chain.ready(), *chain.having("running"))] + queues

    def delivered_cards(self):
        """The cards of the ticket steps that were done at the last look."""
        return {int(step.ticket) for name in CHAINS for step in self.hub.chain(name).having("done") if step.ticket}

    def force_retry(self):
        chain = self.any_chain()
        if ids := [id for id, step in chain.steps.items() if step.state != "pending" and not step.is_group]:
            chosen = self._dice.sample(ids, min(2, len(ids)))
            self._steer(chain.name, chosen, "retry", "--force", *chosen)
        return ids

    def cancel(self):
        chain = self.any_chain()
        if ids := [id for id in self.unsettled(chain.name) if not chain.steps[id].is_group]:
            self.command(chain.name, "cancel", ids[-1])
        return ids

    def replace(self, name=None):
        chain = self.any_chain() if name is None else self.hub.chain(name)
        self.replaced.update(chain.steps)
        return self._plan(chain.name, max(5, len(chain.steps)))

    def amend(self):
        """Add steps, and change one that nothing needs. That one runs again."""
        name = self.any_chain().name
        steps = self._documents[name]
        needed = {need for step in steps for need in step["needs"]}
        free = (step for step in steps if "command" in step and not is_sealed(step))
        if not (last := [step for step in free if step["id"] not in needed]):
            return False
        changed = self._dice.choice(last)
        amended = [step | {"note": f"{step.get('note')}!"} if step is changed else step for step in steps]
        amended += self.plans.steps(3, steps)
        if is_taken := self._steer(name, [changed["id"]], "plan", "--amend", "--sign", self._file(amended)):
            self._documents[name] = amended
        return is_taken

    def command(self, name, *arguments, code=None):
        done = call(self.clone, *arguments, *(("--name", name) if name else ()), code=code)
        self.heard.append((time.time(), done.stderr))
        return done.returncode == 0

    def any_chain(self):
        self.hub.reload()
        return self.hub.chain(self._dice.choice(CHAINS))

    def _add_job(self, document, code=None):
        return self.command("", "job", "add", "--sign", self._file(document), code=code)

    def _cancel_slow_calls(self, chain):
        for id in sorted(self.plans.to_cancel.intersection(step.id for step in chain.having("running"))):
            if self._dice.random() < 0.6 and self.command(chain.name, "cancel", id):
                self.plans.to_cancel.remove(id)

    def _mend_the_called(self, step):
        """Retry what has failed in a call's chain, if that is still its job's last, so that the call can rejoin it."""
        called = self.hub.chain(step.job)
        if called.id == step.result.outputs.get("chain") and (failed := [one.id for one in called.failures()]):
            self._retry_in_job(called, failed)

    def _retry_in_job(self, chain, ids):
        """The job's next chain may have begun meanwhile, and then gets the retry."""
        self._note("retry", [key_of(chain.id, id) for id in ids])
        done = call(self.clone, "retry", *ids, "--name", chain.name, "--json", code=None)
        self.heard.append((time.time(), done.stderr))
        if done.returncode == 0 and (struck := json.loads(done.stdout)["chain"]) != chain.id:
            self._note("retry", [key_of(struck, id) for id in ids])

    def _plan(self, name, size):
        steps = self.plans.steps(self._dice.randint(size // 2, size))
        if is_taken := self.command(name, "plan", "--force", "--sign", self._file(steps)):
            self._documents[name] = steps
        return is_taken

    def _steer(self, name, ids, *arguments):
        self._note("retry", ids)
        return self.command(name, *arguments)

    def _note(self, word, ids):
        with self._trace.open("a") as trace:
            trace.write("".join(f"{word} {id}\n" for id in ids))

    def _file(self, document):
        path = self._trace.with_name("document.json")
        path.write_text(json.dumps(document))
        return path

    def _new_card(self):
        put_card(self.app, number := next(self._cards))
        return number
