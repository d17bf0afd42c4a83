"""Holds the evidence of a fault run against each guarantee. It uses none of the product's code."""

import collections
import itertools
import re

from tests.faults import progress_check, queue_check
from tests.faults.evidence import is_lost, key_of
from tests.faults.plans import BUDGET, POOL_SIZE, SCRIPTED_STEP, WINDOW

RERUNS = 3


def violations(evidence):
    yield from _own_repeats(evidence)
    for check in (_repeats, _order, _results, _transitions, _times, _pool, _windows, _cleanups, _alerts, _exits):
        yield from check(evidence)
    for check in (_logs, _holds, _forgeries, _scripts, _landings, _audit):
        yield from check(evidence)
    yield from queue_check.violations(evidence)
    yield from progress_check.violations(evidence)


def _logs(evidence):
    """Each log that a result names must arrive, with what that attempt has printed. Only a full disk excuses that."""
    for step, versions in evidence.versions.items():
        ended = (
            version for version in versions if version["state"] != "running" and "log" in version.get("result", {})
        )
        for token, id in {(version["claim"]["token"], version["result"]["log"]["id"]) for version in ended}:
            ticks = [evidence.ticks[one.tick] for one in evidence.attempts[step] if one.token == token]
            if not (evidence.logs.get(id, "").startswith(token) or any(tick.had_full_disk for tick in ticks)):
                yield f"the log {id} of {step} is not on the remote, or is another attempt's"


def _holds(evidence):
    """In the chain of a late result, the step after the lost one never starts once their clean-up has."""
    for step, attempts in evidence.attempts.items():
        tidied = evidence.attempts.get(step.removesuffix("-next") + "-tidy", ()) if step.endswith("-next") else ()
        if tidied and tidied[0].first < attempts[0].first:
            yield f"{step} started after its clean-up"


def _forgeries(evidence):
    for step, attempts in evidence.attempts.items():
        if any(attempt.is_forged for attempt in attempts):
            yield f"{step} ran as it was forged"


def _scripts(evidence):
    """A job's step runs the script of the commit that its chain names, however often the job is synced meanwhile."""
    for step, attempts in evidence.attempts.items():
        chain, _, id = step.rpartition(":")
        for attempt in (attempt for attempt in attempts if id == SCRIPTED_STEP and attempt.code is not None):
            wanted = evidence.script_versions[evidence.sources[chain]]
            if (ran := evidence.script_runs.get(attempt.token)) != wanted:
                yield f"{step} ran version {ran} of its script, and not version {wanted}"


def _landings(evidence):
    for step, plan in evidence.plans.items():
        if plan.get("ticket") in evidence.accepted and step not in evidence.landed:
            yield f"the card of {step} is accepted, but its work is not on main"


def _audit(evidence):
    """A queued start is in the audit once if its command was acknowledged, and never more often."""
    marks = collections.Counter(mark for detail in evidence.audit for mark in re.findall(r"MARK=(sent\d+)", detail))
    for sent in evidence.sent:
        if marks[sent.mark] > 1 or (sent.number and not marks[sent.mark]):
            yield f"the audit has {marks[sent.mark]} entries for the start {sent.mark}"


def _repeats(evidence):
    for step, attempts in evidence.attempts.items():
        plan, by_operator, used = evidence.plan_of(step), 0, collections.Counter()
        for before, again in itertools.pairwise(attempts):
            retried = sum(line < max(again.first, before.first) for line in evidence.retried[step])
            retries = plan.get("retries", 4 if "ticket" in plan else 0)  # An agent may have four common errors.
            allowed = {"retries": retries if before.code else 0}
            allowed["rerun_if_lost"] = RERUNS * plan.get("rerun_if_lost", False)
            rule = next((rule for rule, most in allowed.items() if used[rule] < most * (1 + retried)), None)
            if before.number == again.number:
                yield f"{step} started twice as attempt {again.number}: {_story(evidence, before, again)}"
            elif rule and (before.last < again.first or _has_slept(evidence, before)):
                used[rule] += 1
            elif by_operator < retried:
                by_operator += 1
            elif rule:
                yield f"attempt {again.number} of {step} overlapped the one before it"
            else:
                yield f"{step} started again, as attempt {again.number}, though nothing allowed it"


def _own_repeats(evidence):
    counts = collections.Counter((machine, cause) for _, machine, cause in evidence.own_starts)
    for (machine, cause), count in counts.items():
        if count > 1:
            yield f"the own job started twice on {machine}, for {cause}"


def _order(evidence):
    """A call has started once a command of a chain that it has called has."""
    called = {step: _attempts_called_by(evidence, step) for step in evidence.queues.calls}
    for step, attempts in (*evidence.attempts.items(), *(item for item in called.items() if item[1])):
        plan, first = evidence.plan_of(step), min(attempt.first for attempt in attempts)
        for need in plan["needs"]:
            if "when" not in plan and not _was_done(evidence, need, first):
                yield f"{step} started before {need} was done"
            running = (a for a in evidence.attempts.get(need, ()) if a.first < first < a.last)
            if "when" in plan and any(not (_was_called_lost(evidence, a) or evidence.retried[need]) for a in running):
                yield f"{step} cleaned up beside {need}"


def _attempts_called_by(evidence, step):
    ids = (id for chain in evidence.queues.chains_called_by(step) for id in evidence.queues.steps_of(chain))
    return [attempt for id in ids for attempt in evidence.attempts.get(id, ())]


def _was_done(evidence, step, line):
    """Say whether the trace shows a step's work as done before that line."""
    plan = evidence.plan_of(step)
    if "ask" in plan:
        return any(at < line and (asked, answer) == (step, "yes") for at, asked, answer in evidence.answers)
    if "job" in plan:
        chains = map(evidence.queues.steps_of, evidence.queues.chains_called_by(step))
        return any(ids and all(_was_done(evidence, id, line) for id in ids) for ids in chains)
    if "for_each" in plan:
        items = ([f"{step}-{item}-{inner['id']}" for inner in plan["steps"]] for item in plan["for_each"])
        return sum(not all(_was_done(evidence, id, line) for id in ids) for ids in items) <= BUDGET
    attempts = evidence.attempts.get(step, ())
    return any(a.has_committed and a.first < line or a.code == 0 and a.last < line for a in attempts)


def _results(evidence):
    """A result counts as recorded if its tick said so, or was not killed."""
    stored = {_output(after) for _, after in evidence.changes if after}
    for step, attempts in evidence.attempts.items():
        plan, id = evidence.plan_of(step), step.rpartition(":")[2]
        for attempt in attempts:
            tick = evidence.ticks[attempt.tick]
            has_said_so = id == step and f"step {id} (shell): done" in tick.said
            if attempt.code is None or (tick.killed and not has_said_so):
                continue
            overtaken = any(int(after.get("attempts", 0)) > attempt.number for after in evidence.versions[step])
            may_repeat = plan.get("rerun_if_lost") or "ticket" in plan
            displaced = (overtaken and may_repeat) or step in evidence.replaced or evidence.retried[step]
            # A lost step that may repeat does not hold up its job's next chain, so a late result may find it gone.
            is_gone = id != step and any(after["chain"] in evidence.superseded for after in evidence.versions[step])
            displaced = displaced or (is_gone and may_repeat and _was_called_lost(evidence, attempt))
            if attempt.token not in stored and not displaced and not _was_left_unjudged(evidence, attempt):
                yield f"the result of attempt {attempt.number} of {step} never reached its step"
            # A tick that is stopped while its clone is locked leaves its results to a later one, which logs them.
            # So may one with a full disk, which cannot even print that.
            has_left_them = tick.had_full_disk or "takes them from its journal" in tick.said
            # A clone that was copied with the result in its journal may publish and log it first.
            later = evidence.ticks[attempt.tick :]
            writers = later if has_left_them else [tick, *(one for one in later if one.is_in_a_copy)]
            if not any((writer.pid, id) in evidence.logged for writer in writers):
                yield f"the result of attempt {attempt.number} of {step} is in no run log"


def _was_left_unjudged(evidence, attempt):
    """Say whether a full disk kept an agent's work from being judged, and its step says so. It then has no outputs."""
    failures = (after["result"] for after in evidence.versions[attempt.step] if after.get("state") == "failed")
    runs = (run for result in failures for run in result.get("kept", {}).get("runs", ()))
    says_so = any((run.get("token"), run["verdict"]) == (attempt.token, "not judged") for run in runs)
    return says_so and evidence.ticks[attempt.tick].had_full_disk


def _transitions(evidence):
    succeeded = {attempt.token for attempts in evidence.attempts.values() for attempt in attempts if attempt.code == 0}
    for before, after in evidence.changes:
        if not after or "for_each" in (plan := evidence.plan_of(after["id"])):
            continue
        step, old, new = after["id"], before and before.get("state"), after.get("state")
        if new == "done" and "command" in plan and _output(after) not in succeeded:
            yield f"{step} is done in the hub, but that attempt did not succeed"
        if new == "done" and "command" not in plan and not _was_done(evidence, step, float("inf")):
            yield f"{step} is done in the hub, but nobody has approved or worked it"
        if new == "done" and "ticket" in plan and step not in evidence.delivered:
            yield f"{step} is done in the hub, but its work is on no branch"
        undone = (old == "done" and new != "done") or (old == "failed" and new in ("pending", "running"))
        if undone and not evidence.retried[step]:
            yield f"{step} went from {old} to {new} by itself"


def _times(evidence):
    for (job, time), chains in evidence.scheduled.items():
        if len(chains) > 1:
            yield f"the time {time} of {job} started {len(chains)} chains"


def _pool(evidence):
    pooled = (attempts for step, attempts in evidence.attempts.items() if "pool" in evidence.plan_of(step))
    spans = [(a.first, a.last, a.step) for attempts in pooled for a in attempts if not _was_disowned(evidence, a)]
    if crowd := _crowd(spans, POOL_SIZE):
        yield f"the pool held {crowd} at once"


def _windows(evidence):
    """An item is under way from its first start to its last line. An operator's retry may begin it anew."""
    items = collections.defaultdict(list)
    for step in evidence.attempts:
        if "group" in (plan := evidence.plan_of(step)):
            items[plan["group"], plan["item"]].append(step)
    spans = collections.defaultdict(list)
    for (group, item), steps in items.items():
        attempts = [a for step in steps for a in evidence.attempts[step] if not _was_disowned(evidence, a)]
        if any(evidence.retried[step] for step in steps):
            spans[group] += [(a.first, a.last, item) for a in attempts]
        elif attempts:
            spans[group].append((min(a.first for a in attempts), max(a.last for a in attempts), item))
    for group, own in spans.items():
        if crowd := _crowd(own, WINDOW):
            yield f"the window of {group} held {crowd} at once"


def _cleanups(evidence):
    """An owed clean-up runs, unless it was cancelled or lost, or a person has dropped it and was told so."""
    dropped = {id for alert in evidence.alerts if alert["event"] == "cleanup_dropped" for id in alert["steps"]}
    for step, plan in evidence.plans.items():
        is_owed = "when" in plan and any(need in evidence.attempts for need in plan["needs"])
        has_failed = any(after["state"] == "failed" for after in evidence.versions[step])
        if is_owed and not (step in evidence.attempts or step in dropped or has_failed):
            yield f"the clean-up {step} was owed, and neither ran nor was reported as dropped"


def _alerts(evidence):
    """Each failure that stood to the end of its chain is told, and so is each chain that was seen to be done."""
    told = {key_of(a["chain"], a["step"]) for a in evidence.alerts if a["event"] == "step_failed" and a["step"]}
    for step, versions in evidence.versions.items():
        if (
            versions
            and versions[-1]["state"] == "failed"
            and step not in told
            and versions[-1].get("chain") not in evidence.erased
        ):
            yield f"no alert told that {step} failed"
    done = {alert["chain"] for alert in evidence.alerts if alert["event"] == "chain_done"}
    for chain in evidence.folded - done - evidence.erased:
        yield f"no alert told that chain {chain} is done"


def _exits(evidence):
    for number, tick in enumerate(evidence.ticks):
        expected = (0, 1, 143, -15) if tick.terminated else () if tick.is_worker else (0, 1)
        if "Traceback" in tick.said or not (tick.killed or tick.code in expected):
            yield f"tick {number} ended with {tick.code}: {tick.said[-2000:]}"


def _crowd(spans, most):
    """Return the names of the first spans that overlap beyond `most`, if any do. Each is (first, last, name)."""
    open_spans = []
    for span in sorted(spans):
        open_spans = [*(other for other in open_spans if other[1] > span[0]), span]
        if len(names := {name for _, _, name in open_spans}) > most:
            return sorted(names)
    return None


def _story(evidence, *attempts):
    """Tell who started these attempts of one step, what the remote held, and what struck, since no run repeats."""
    starts = [f"{a.token} in tick {a.tick} on {evidence.ticks[a.tick].machine} at {a.began:.1f}" for a in attempts]
    held = [(step.get("state"), step.get("attempts"), _claim(step)) for step in evidence.versions[attempts[0].step]]
    near = [s for s in evidence.uptime.strikes if s.begin < attempts[-1].began and s.end > attempts[0].began - 60]
    return f"{' and '.join(starts)}; the remote took {held}; the last faults were {near}"


def _was_called_lost(evidence, attempt):
    return any(is_lost(after) and _claim(after) == attempt.token for after in evidence.versions[attempt.step])


def _has_slept(evidence, attempt):
    """Say whether an attempt was declared lost while its machine slept, and with it the watchdog that would end it."""
    uptime, machine = evidence.uptime, evidence.ticks[attempt.tick].machine
    sleeps = (strike for strike in uptime.strikes if strike.kind == "sleep" and machine in strike.machines)
    has_slept = any(s.begin < attempt.ended and attempt.began < s.end + uptime.bounds.lease for s in sleeps)
    return has_slept and evidence.plan_of(attempt.step).get("rerun_if_lost") and _was_called_lost(evidence, attempt)


def _was_disowned(evidence, attempt):
    """Say whether an attempt holds no place though it may run: it has slept, or an operator has reset its step."""
    return _has_slept(evidence, attempt) or any(
        _claim(before) == attempt.token and (before["state"] == "running" or is_lost(before)) and not _claim(after)
        for before, after in itertools.pairwise(evidence.versions[attempt.step])
    )


def _claim(step):
    return step.get("claim", {}).get("token")


def _output(step):
    return step.get("result", {}).get("outputs", {}).get("token")
