"""Holds the evidence of a fault run against what queues and calls guarantee. It uses none of the product's code."""

import collections
import itertools


def violations(evidence):
    for check in (_once, _acknowledged, _drops, _turns, _real_order, _calls, _call_ends):
        yield from check(evidence)


def omissions(evidence):
    """Yield what a run has failed to try, so that it cannot pass for want of work."""
    counts = figures(evidence)
    for name in ("  acknowledged, and begun after a wait", "  as its chain did"):
        if not counts[name]:
            yield f"the run has not tested queues and calls: nothing counts under '{name.strip()}'"


def figures(evidence):
    queues, by_mark = evidence.queues, _by_mark(evidence)
    acknowledged = [start for sent in evidence.sent if sent.number for start in by_mark[sent.mark]]
    unknown = [sent for sent in evidence.sent if not sent.number]
    causes = [_why_dropped(evidence, start) for start in queues.starts.values() if start.is_dropped]
    ends = [end for end in queues.ends if end.start]
    counts = collections.Counter(end.step["id"] for end in ends)
    rejoined = {end.step["claim"]["token"] for end in ends}, {(end.step["id"], str(end.start)) for end in ends}
    return {
        "starts sent": len(evidence.sent),
        "  acknowledged": len(acknowledged),
        "  acknowledged, and begun after a wait": sum(s.has_waited and bool(s.chains) for s in acknowledged),
        "  not acknowledged": len(unknown),
        "  not acknowledged, but queued": sum(bool(by_mark[sent.mark]) for sent in unknown),
        "starts begun": sum(bool(start.chains) for start in queues.starts.values()),
        "starts dropped": len(causes),
        **{f"  {cause}": causes.count(cause) for cause in ("replaced", "unqueued", "unfit", "unwanted")},
        "calls ended": len(ends),
        "  as its chain did": sum(end.standing == end.step["state"] for end in ends),
        "  failed": sum(end.step["state"] == "failed" for end in ends),
        "  cancelled": sum("cancel" in end.step for end in ends),
        "  nested": sum(":" in end.step["id"] for end in ends),
        "  retried": sum(counts.values()) - len(counts),
        "  retried, and rejoined": len(rejoined[0]) - len(rejoined[1]),
    }


def _once(evidence):
    """Whatever its sender has heard, a start is queued at most once, and then either begins once or is dropped."""
    for mark, starts in _by_mark(evidence).items():
        if len(starts) > 1:
            yield f"one command was queued {len(starts)} times, as {' and '.join(map(str, starts))}"
        if len(chains := {chain for chain, seen in evidence.marks if seen == mark}) > 1:
            yield f"the start {mark} ran in {len(chains)} chains"
    for start in evidence.queues.starts.values():
        if len(start.chains) > 1:
            yield f"{start} began {len(start.chains)} times"
        elif start.chains and start.is_dropped:
            yield f"{start} began, and is also reported as dropped"
        elif not (start.chains or start.is_dropped):
            yield f"{start} neither began nor was reported as dropped"


def _acknowledged(evidence):
    by_mark = _by_mark(evidence)
    for sent in evidence.sent:
        if "Traceback" in sent.said or not (sent.killed or sent.code in (0, 1)):
            yield f"the sender of {sent.mark} ended with {sent.code}: {sent.said[-2000:]}"
        if sent.number and sent.number not in (start.number for start in by_mark[sent.mark]):
            yield f"{sent.mark} was acknowledged as start {sent.number}, which the remote never took"
        for start in by_mark[sent.mark]:
            if any((chain, sent.mark) not in evidence.marks for chain in start.chains):
                yield f"{start} began, but no command got its values"
    for start in evidence.queues.starts.values():
        if start.chains and evidence.unqueued.get((start.job, start.number)):
            yield f"{start} began, though its unqueue was acknowledged"


def _drops(evidence):
    told = {(a["name"], n) for a in evidence.alerts if a["event"] == "start_dropped" for n in a["starts"]}
    for start in (start for start in evidence.queues.starts.values() if start.is_dropped):
        if not (cause := _why_dropped(evidence, start)):
            yield f"{start} was dropped without a cause"
        elif cause == "unfit" and (start.job, start.number) not in told:
            yield f"no alert told that {start} was dropped"


def _why_dropped(evidence, start):
    """Return what the run has done that may have dropped a start. The record's own words do not count."""
    later = (one for one in evidence.queues.starts.values() if one.job == start.job and one.number > start.number)
    if evidence.unqueued.get((start.job, start.number)):
        return "unqueued"
    if start.key and any(one.key == start.key for one in later):
        return "replaced"
    if (start.job, start.number) in evidence.unqueued:
        return "unqueued"
    if step := start.caller:
        is_cancelled = any("cancel" in version for version in evidence.versions[step])
        if is_cancelled or evidence.retried[step] or step in evidence.replaced:
            return "unwanted"
    return "unfit" if start.has_extra else None


def _turns(evidence):
    for earlier, later, standing in evidence.queues.successions:
        if later.number < earlier.number:
            yield f"{later} began out of order, after {earlier}"
        if standing == "going":
            yield f"{later} began while the chain of {earlier} was still going"


def _real_order(evidence):
    """A start that was acknowledged before another was sent runs first, by the commands' own trace."""
    lines = {mark: line for line, (_, mark) in reversed(list(enumerate(evidence.marks)))}
    for first, second in itertools.permutations((sent for sent in evidence.sent if sent.mark in lines), 2):
        if first.number and first.ended < second.began and lines[second.mark] < lines[first.mark]:
            yield f"{first.mark} ran out of order, after {second.mark}"


def _calls(evidence):
    """A step queues one start, and a further one only after a retry."""
    for step in evidence.queues.calls.keys() | {start.caller for start in evidence.queues.starts.values()} - {None}:
        own = {token for token, start in evidence.queues.starts.items() if start.caller == step}
        if own != evidence.queues.calls.get(step):
            yield f"{step} has not waited for just the starts that it has queued"
        if len(own) > 1 + len(evidence.retried[step]):
            yield f"{step} queued {len(own)} starts, though nothing allowed it"


def _call_ends(evidence):
    """A call without a chain fails: for a dropped start, for a cancel, or for a value that its job does not take."""
    for step, start, standing in evidence.queues.ends:
        id, state = step["id"], step["state"]
        if standing:
            if "cancel" in step and standing == "done":
                if state != "failed":
                    yield f"the caller {id} ended as {state}, although it was cancelled"
            elif state != standing:
                yield f"the caller {id} ended as {state}, but the chain of {start} was {standing}"
            if step.get("result", {}).get("outputs", {}).get("chain") not in start.chains:
                yield f"the caller {id} does not name the chain of {start}"
        elif state != "failed":
            yield f"the caller {id} ended as {state} without a chain"
        elif not (start.is_dropped if start else "cancel" in step or "EXTRA" in step["params"]):
            yield f"the caller {id} failed without a cause: {step.get('result')}"


def _by_mark(evidence):
    """Return the starts that each sender's command has become."""
    starts = collections.defaultdict(list)
    for start in (start for start in evidence.queues.starts.values() if not start.caller):
        starts[start.mark].append(start)
    return starts
