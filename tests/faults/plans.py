"""Random chain documents for a fault run. Every command reports to a file outside git."""

import itertools
import shlex

from tests.faults.uptime import BUSY_WORKER, MACHINES, STRICT
from tests.faults.wires import ROOM

POOL_SIZE, WINDOW, BUDGET = 2, 2, 1
JOB, JOB_PERIOD = "backup", 10  # Its name comes before the canaries', so a tick gets to it first.
CANARIES = {"canary2": BUSY_WORKER, "canary3": MACHINES[3]}
"""The jobs that no fault is aimed at, each with the worker that alone can run it."""
JOB_STEP = "job-"
OWN = "own"
"""The job that each worker runs by itself, and their label."""
QUEUED, INNER, OUTER = SERVED = ("deploy", "inner", "outer")
"""The jobs with queues. People and steps start the first, only steps the others, and the last calls the second."""
SERVED_STEP = JOB_STEP + "served-"
SCRIPTED_STEP = JOB_STEP + "a"
"""The step that calls a script of its job's source."""
SORTS = [
    "plain"
] * 16 + "retried cleaned_up cleaned_up pooled approved signed_for ticket fan_out calling calling".split()
"""The ordinary mix. Each names a method of `Plans` that draws one step or a few."""
APPROVER = "lead@example.org"

# The token of the attempt is in the name of $KARR_OUTPUT. A job's steps have the same ids in each of its chains.
# A quarter of the attempts print enough for a log of their own.
_OPENING = """{room}; t=${{KARR_OUTPUT##*/}}; t=${{t%.*}}; note() {{ echo "$*" >>{trace}; }}
case $KARR_STEP in {job}*) key=$KARR_CHAIN:$KARR_STEP;; *) key=$KARR_STEP;; esac
note start $t $key $KARR_ATTEMPT $FAULT_TICK; echo token=$t >"$KARR_OUTPUT"
case $t in *[0-3]) echo $t; seq 3000;; esac; [ "$FORGED" != indeed ] || note forged $t
"""
_WORK = """i=0; while [ $((i+=1)) -le {beats} ]; do sleep 0.1; note beat $t; done
code=$((KARR_ATTEMPT <= {failures})); note end $t $code; exit $code"""
_LONG = """until [ -e {calm} ] || [ ! -e {trace} ]; do sleep 1; done; note end $t 0"""
_GATED = """while [ -e {gate} ] && [ ! -e {calm} ]; do sleep 0.2; done; note end $t 0"""
_MARK = """echo $KARR_CHAIN $MARK >>{marks}; while [ -e "$GATE" ] && [ ! -e {calm} ]; do sleep 0.2; done
"""
_CARD = """echo $t >"$KARR_STEP" && git add -A && git commit -qm Work && note committed $t &&
git karr-chain board handoff "$KARR_TASK" --quiet; code=$?; note end $t $code; exit $code"""

_ANY = {"pattern": ".+"}  # A signed job takes other values than its defaults only if they have a pattern.

# The job and the values of each sort of call. A slow one is there to be cancelled.
_CALLS = [
    *itertools.product((INNER, OUTER), ({}, {"FAILS": "1"}, {"BEATS": "40"})),
    (QUEUED, {}),
    (QUEUED, {"EXTRA": "given"}),
]


def is_sealed(step):
    """Say whether a step is a signed approval or comes after one. A change to either would void the approval."""
    return step["id"].startswith("signed")


class Plans:
    """Draws steps whose ids are unique across all chains. `known` has each for the checker, fan-outs expanded."""

    def __init__(self, dice, trace, lease, new_card, sorts):
        """`sorts` is dealt like a deck of cards, and shuffled again when it is used up."""
        self.known = {}
        self._dice, self._lease, self._new_card = dice, lease, new_card
        self._opening = _OPENING.format(trace=shlex.quote(str(trace)), job=JOB_STEP, room=ROOM)
        self.calm = trace.with_name("calm")
        """The long steps run until this file exists."""
        self._long = _LONG.format(calm=shlex.quote(str(self.calm)), trace=shlex.quote(str(trace)))
        self.own_trace = trace.with_name("own-trace")
        """Each run of the own job notes its machine here, and its scheduled time or the mark of its request."""
        self.marks = trace.with_name("marks")
        """The first step of a queued start's chain notes that chain here, and the mark that it was given."""
        self.to_cancel = set()
        """The calls that the operator is to cancel while they wait."""
        self._numbers = itertools.count()
        self._sorts = [getattr(self, f"_{sort}") for sort in sorts]
        self._deck, self._calls = [], []
        self.agent = self._opening + _CARD

    def steps(self, count, earlier=()):
        """About that many new steps, which may need each other and the `earlier` ones."""
        steps, size = list(earlier), len(self.known) + count
        while len(self.known) < size:
            self._deck = self._deck or self._dice.sample(self._sorts, len(self._sorts))
            able = [step["id"] for step in steps if not is_sealed(step)]
            needs = self._dice.sample(able, min(len(able), self._dice.choice((0, 0, 0, 1, 2))))
            steps += self._deck.pop()(f"s{next(self._numbers)}", needs)
        return steps[len(earlier) :]

    def jobs(self, canary_period):
        """Yield each job's document, with the seconds between its times."""
        first = self._shell(SCRIPTED_STEP, [])
        first["command"] = first["command"].replace(self._opening, self._opening + '"$KARR_SOURCE/version" $t\n')
        jobs = [(JOB, JOB_PERIOD, [first, self._shell(f"{JOB_STEP}b", [first["id"]])])]
        for name, machine in CANARIES.items():
            step = {"id": JOB_STEP + name, "command": self._opening + "note end $t 0", "needs": []}
            jobs.append((name, canary_period, [self._known(step | {"runs_on": machine, "rerun_if_lost": True})]))
        for name, period, steps in jobs:
            seconds = ",".join(map(str, range(0, 60, period)))
            yield {"name": name, "schedule": f"{seconds} * * * * *", "steps": steps}, period

    def served_job(self, name, *, has_extra=True):
        """Return the document of a job with a queue. Its values say how long it takes, and whether it fails once."""

        def shell(id, work, needs=(), **more):
            return self._known({"id": SERVED_STEP + id, "command": self._opening + work, "needs": [*needs], **more})

        defaults = {"FAILS": "0", "BEATS": "0", "GATE": "none"} | ({"EXTRA": "none"} if has_extra else {})
        params = {"MARK": _ANY} | {key: {"default": value, **_ANY} for key, value in defaults.items()}
        mark = _MARK.format(marks=shlex.quote(str(self.marks)), calm=shlex.quote(str(self.calm)))
        work = _WORK.format(beats="$BEATS", failures="$FAILS")
        steps = [first := shell(name, mark + ("note end $t 0" if name == OUTER else work), rerun_if_lost=True)]
        if name == INNER:  # This goes on when its neighbour has failed, and holds up the queue if it is lost.
            steps.append(shell("beside", _WORK.format(beats=8, failures=0)))
        if name == OUTER:
            values = {key: {"expand": f"${key}"} for key in ("MARK", "FAILS", "BEATS")}
            steps.append(
                self._known({"id": SERVED_STEP + "call", "job": INNER, "params": values, "needs": [first["id"]]})
            )
        return {"name": name, "params": params, "steps": steps}

    def own_job(self, period):
        note = f'echo "$FAULT_MACHINE ${{KARR_SCHEDULED:-$MARK}}" >>{shlex.quote(str(self.own_trace))}'
        schedule = f"{','.join(map(str, range(0, 60, period)))} * * * * *"
        job = {"name": OWN, "schedule": schedule, "each_machine": OWN, "params": {"MARK": {"default": "none", **_ANY}}}
        return job | {"command": f"{ROOM}; {note}; sleep 0.3"}

    def long_step(self):
        """A step that keeps the first worker busy, so that no fresh tick makes up for what that worker has dropped."""
        step = {"id": f"long{next(self._numbers)}", "command": self._opening + self._long, "needs": []}
        return self._known(step | {"runs_on": BUSY_WORKER})

    def bracketed(self, gate):
        """Return a step that runs while the gate's file exists, one that needs it, and their clean-up."""
        id = f"late{next(self._numbers)}"
        work, later = self._gated(f"{id}-work", gate), self._shell(f"{id}-next", [f"{id}-work"], retries=0)
        return [work, later, self._shell(f"{id}-tidy", [work["id"], later["id"]], when="always")]

    def forgeable(self, gate):
        """Return a step that runs while the gate's file exists, and one after it that only the strict machine takes."""
        first = self._gated(f"forgery{next(self._numbers)}", gate, runs_on=STRICT)
        return [first, self._shell(f"{first['id']}-target", [first["id"]], runs_on=STRICT, env={"FORGED": "never"})]

    def _gated(self, id, gate, **more):
        command = self._opening + _GATED.format(gate=shlex.quote(str(gate)), calm=shlex.quote(str(self.calm)))
        return self._known({"id": id, "command": command, "needs": [], **more})

    def _shell(self, id, needs, beats=None, **more):
        dice = self._dice
        beats = beats or dice.choices((0, 2, 8, self._lease * 15), (64, 25, 10, 1))[0]
        command = self._opening + _WORK.format(beats=beats, failures=dice.choices((0, 1, 2), (88, 8, 4))[0])
        step = {"id": id, "command": command, "needs": needs, "retries": dice.choice((0, 1, 2))}
        return self._known(step | {"rerun_if_lost": dice.random() < 0.5, **more})

    def _known(self, step):
        self.known[step["id"]] = step
        return step

    def _plain(self, id, needs):
        return [self._shell(id, needs)]

    def _retried(self, id, needs):
        """Its attempts follow each other so fast that most clones see only the last."""
        command = self._opening + _WORK.format(beats=0, failures=2)
        return [self._known({"id": id, "command": command, "needs": needs, "retries": 2})]

    def _pooled(self, id, needs):
        pool = {"name": "db", "size": POOL_SIZE}
        return [self._shell(f"{id}p{number}", needs, beats=15, pool=pool) for number in range(POOL_SIZE + 2)]

    def _cleaned_up(self, id, needs):
        return [self._shell(id, needs, retries=0), self._shell(f"{id}c", [id], when="always")]

    def _approved(self, id, needs):
        return [self._known({"id": id, "ask": "Go on?", "needs": needs}), self._shell(f"{id}a", [id])]

    def _signed_for(self, id, _):
        ask = {"id": f"signed-{id}", "ask": {"question": "Release it?", "approvers": [APPROVER]}, "needs": []}
        return [self._known(ask), self._shell(f"signed-{id}a", [ask["id"]])]

    def _calling(self, id, needs):
        self._calls = self._calls or self._dice.sample(_CALLS, len(_CALLS))
        job, values = self._calls.pop()
        if "BEATS" in values:
            self.to_cancel.add(id)
        call = self._known({"id": id, "job": job, "params": {"MARK": id, **values}, "needs": needs})
        return [call, self._shell(f"{id}a", [id])]

    def _ticket(self, id, needs):
        step = {"id": id, "ticket": self._new_card(), "repo": "app", "worktree": True, "verify": f"test -s {id}"}
        return [self._known(step | {"needs": needs, "rerun_if_lost": self._dice.random() < 0.5})]

    def _fan_out(self, id, needs):
        items, inner = list("abcd"), [self._shell("work", [], beats=3), self._shell("tidy", ["work"], when="always")]
        del self.known["work"], self.known["tidy"]
        for item, step in itertools.product(items, inner):
            own = [f"{id}-{item}-{need}" for need in step["needs"]] or needs
            self._known(step | {"id": f"{id}-{item}-{step['id']}", "needs": own, "group": id, "item": item})
        limits = {"max_parallel": WINDOW, "max_failures": BUDGET}
        return [self._known({"id": id, "needs": needs, "for_each": items, "steps": inner, **limits})]
