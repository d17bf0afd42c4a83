"""Judges a chain's history by "What may run" in docs/rules.md. It sees plain documents, and uses no product code."""

import collections
import functools
import itertools


class Violation(AssertionError):
    """One of the rules is broken. The message begins with its number in the manual."""


def require(holds, rule, text):
    if not holds:
        raise Violation(f"rule {rule}: {text}")


class Moment:
    """The manual's terms, applied to the stored steps of one moment."""

    def __init__(self, steps):
        self.steps = steps
        for name in ("releases", "blocks", "is_ruled_out", "before", "items"):
            setattr(self, name, functools.cache(getattr(self, name)))

    def state(self, id):
        return self.steps[id]["state"]

    def result(self, id, key):
        return self.steps[id].get("result", {}).get(key)

    def group_of(self, id):
        return self.steps[id].get("member", {}).get("group")

    def needs(self, id):
        """A step's needs. Those of a group are given without its own steps."""
        return [need for need in self.steps[id].get("needs", ()) if self.group_of(need) != id]

    def before(self, id):
        needs = self.steps[id].get("needs", ())
        return {*needs, *(earlier for need in needs for earlier in self.before(need))}

    def items(self, group):
        found = collections.defaultdict(list)
        for id in (id for id in self.steps if self.group_of(id) == group):
            found[self.steps[id]["member"]["item"]].append(id)
        return list(found.values())

    def item_of(self, id):
        return next((item for item in self.items(self.group_of(id) or "") if id in item), [])

    def is_excused(self, id):
        step = self.steps[id]
        return (
            step["state"] == "failed" and step.get("may_fail") and not (step.get("cancel") or self.result(id, "lost"))
        )

    def has_failed(self, id):
        return self.state(id) in ("failed", "stale") and not self.is_excused(id)

    def has_succeeded(self, id):
        return self.state(id) == "done" or self.is_excused(id)

    def releases(self, id):
        return self.has_succeeded(id) and ("when" not in self.steps[id] or all(map(self.releases, self.needs(id))))

    def blocks(self, id):
        passes_on = "when" in self.steps[id] and any(map(self.blocks, self.needs(id)))
        return self.has_failed(id) or self.is_ruled_out(id) or passes_on

    def is_ruled_out(self, id):
        if self.state(id) != "pending":
            return False
        is_blocked, item = any(map(self.blocks, self.needs(id))), self.item_of(id)
        if item and not self.has_begun(item):
            lacks_its_work = is_blocked and set(self.needs(id)) & set(item) and all(map(self.is_over, self.needs(id)))
            if lacks_its_work or self.has_stopped(self.group_of(id)):
                return True
        return is_blocked and "when" not in self.steps[id]

    def is_over(self, id):
        return self.state(id) not in ("pending", "running") or self.is_ruled_out(id)

    def has_begun(self, item):
        worked = (self.state(id) == "done" and not self.result(id, "skipped") for id in item)
        return any(worked) or any(self.steps[id].get("claim") or self.steps[id].get("holds_place") for id in item)

    def has_stopped(self, group):
        limits = self.steps[group]["group"]
        if "when" in self.steps[group] and "max_failures" not in limits:
            return False
        is_over_machines = any("machine" in self.steps[id] for item in self.items(group) for id in item)
        if is_over_machines and self.state(group) == "pending" and not {"max_parallel", "max_failures"} & limits.keys():
            return False
        return sum(any(map(self.has_failed, item)) for item in self.items(group)) > limits.get("max_failures", 0)

    def has_a_failed_item(self, group):
        return any(self.has_failed(id) for item in self.items(group) for id in item)

    def clean_items(self, group):
        return sum(all(self.state(id) == "done" for id in item) for item in self.items(group))

    def has_a_failure_to_handle(self, id):
        def went_wrong(need):
            is_partial = self.state(need) == "done" and self.clean_items(need) < len(self.items(need))
            return self.blocks(need) or self.is_excused(need) or is_partial

        return any(map(went_wrong, self.needs(id)))

    def has_nothing_to_handle(self, id):
        is_handler = self.steps[id].get("when") == "failed"
        return is_handler and all(map(self.releases, self.needs(id))) and not self.has_a_failure_to_handle(id)

    def causes(self, id):
        """The failed steps that a handler would be run for."""
        found = set()
        for need in self.needs(id):
            if self.state(need) != "pending":
                members = {member for item in self.items(need) for member in item if self.state(member) != "done"}
                found |= members or ({need} if self.state(need) in ("failed", "stale") else set())
            if self.is_ruled_out(need) or "when" in self.steps[need] and self.blocks(need):
                found |= {cause for cause in self.causes(need) if self.has_failed(cause)}
        return found

    def passed_over(self, id):
        """The ruled-out steps that a clean-up, a handler or a group goes on without."""
        needs = [n for n in self.steps[id].get("needs", ()) if self.is_ruled_out(n) or "when" in self.steps[n]]
        return {*filter(self.is_ruled_out, needs), *(earlier for need in needs for earlier in self.passed_over(need))}

    def has_run(self, id):
        """Whether a step has started its command in this chain, or the plan says that it did before."""
        if items := self.items(id):
            return any(self.has_run(member) for item in items for member in item)
        if self.state(id) == "done" and self.result(id, "skipped"):
            return bool(self.steps[id].get("attempts")) and not self.result(id, "run")
        return bool(self.steps[id].get("attempts")) or self.state(id) == "done"

    def condition(self, id):
        """Whether a step's `if` is true. That is None if its name has no value."""
        step = self.steps[id]
        if "if" not in step:
            return True
        name, operator, value = step["if"].split()
        known = {"MODE": "on", "KARR_ITEM": step.get("member", {}).get("item")}
        for need in self.needs(id):
            short = (self.steps[need]["member"]["step"] if need in self.item_of(id) else need).upper()
            known[f"KARR_STATE_{short}"] = self.state(need)
            known[f"KARR_RAN_{short}"] = "yes" if self.has_run(need) else "no"
            known[f"KARR_IN_{short}_FAILED"] = (self.result(need, "outputs") or {}).get("failed")
        return None if known[name] is None else (known[name] == value) == (operator == "==")


class Referee:
    """Is told of each event with the moments around it, and raises Violation."""

    def __init__(self):
        self.clock = itertools.count(1)
        self.taken_at, self.failed_at, self.late_at = {}, {}, 0
        self.starts = collections.Counter()
        self.given_up = set()
        """The steps that something has gone on without."""
        self.handled = set()
        """The lost steps that a handler was started for."""
        self.cancelled_groups, self.owed = set(), set()
        self.is_out_of_time = False
        self.seen = collections.Counter()

    def planned(self, document, now):
        """A document has become the first chain."""
        for entry in (entry for entry in document["steps"] if "*" in entry["needs"]):
            id, work = entry["id"], (other["id"] for other in document["steps"] if "when" not in other)
            wanted = {*entry["needs"], *(other for other in work if id not in now.before(other))} - {"*"}
            require(set(now.needs(id)) == wanted, 2, f"{id} should need {wanted}")
            self.seen["all needs"] += 1

    def ran_out(self, now, after):
        """The chain's `cancel_after` has passed."""
        changed = [id for id in now.steps if now.steps[id] != after.steps[id]]
        for id, step in after.steps.items():
            if "when" in step:
                require(id not in changed, 10, f"the clean-up or handler {id} was cancelled")
            elif step["state"] == "running":
                require("cancel" in step, 10, f"{id} goes on running")
        self.steered("cancel", changed, now, after)
        self.is_out_of_time = True

    def taken(self, id, view, now, after):
        """A machine that saw `view` has taken a step, which the hub showed as at `now` and shows as at `after`."""
        step = now.steps[id]
        self.taken_at[id] = next(self.clock)
        if after.state(id) == "running":
            self._may_start(id, view, now)
        elif "group" in step and after.state(id) != "stale" and not after.result(id, "skipped"):
            self._summed_up(id, now, after)
        elif after.result(id, "skipped"):
            require(now.has_nothing_to_handle(id) or not view.condition(id), 5, f"{id} was skipped without cause")
        elif after.state(id) == "stale":
            self.seen["held"] += 1
            require(self.late_at, 5, f"{id} went stale, although no result came late")
        if ("when" in step or "group" in step) and after.state(id) != "stale":
            self.given_up |= now.passed_over(id)
        if step.get("when") == "failed" and after.state(id) == "running":
            # A group that has failed stays so, whatever becomes of its lost steps.
            causes = (cause for cause in now.causes(id) if not now.has_failed(now.group_of(cause) or id))
            lost = {cause for cause in causes if now.result(cause, "lost")}
            self.given_up |= {later for later in now.steps if now.is_ruled_out(later) and lost & now.before(later)}
            self.handled |= lost
        self.changed(after)

    def _may_start(self, id, view, now):
        step, needs = now.steps[id], now.needs(id)
        if "when" in step:
            require(all(map(now.is_over, needs)), 2, f"{id} started before its needs were over")
            stopping = [e for e in now.before(id) if now.state(e) == "running" and now.steps[e].get("cancel")]
            require(not stopping, 2, f"{id} started while {stopping} was being stopped")
            require(step["when"] == "always" or now.has_a_failure_to_handle(id), 2, f"{id} had nothing to handle")
        else:
            require(all(map(now.releases, needs)), 1, f"{id} started before its needs had released it")
            require(not self.is_out_of_time, 10, f"{id} started after the chain's time was up")
        require(view.condition(id), 1, f"{id} started although its `if` is not true")
        require(id not in self.given_up, 3, f"{id} started after something had gone on without it")
        if (item := now.item_of(id)) and not view.has_begun(item):
            require(not view.has_stopped(now.group_of(id)), 4, f"{id} began an item beyond max_failures")
        self.seen["machines after a failure"] += "machine" in step and now.has_a_failed_item(now.group_of(id))
        self.starts[id] += 1
        most = 1 + step.get("retries", 0) + 3 * step.get("rerun_if_lost", False)
        require(self.starts[id] <= most, 1, f"{id} started {self.starts[id]} times")
        self.owed |= {later for later in now.steps if self._cleans_up_after(now, later, id)}

    @staticmethod
    def _cleans_up_after(now, cleanup, work):
        step = now.steps[cleanup]
        is_after = work in now.needs(cleanup) or now.group_of(work) in now.needs(cleanup)
        is_of_another_item = now.item_of(cleanup) and work not in now.item_of(cleanup) and "step" in step["member"]
        return step.get("when") == "always" and "group" not in step and is_after and not is_of_another_item

    def _summed_up(self, group, now, after):
        items, clean = now.items(group), now.clean_items(group)
        require(all(now.is_over(id) for item in items for id in item), 6, f"{group} ended before its items")
        counted = {"done": str(clean), "failed": str(len(items) - clean)}
        require(after.result(group, "outputs") == counted, 6, f"{group} should have counted {counted}")
        unexcused = sum(not all(map(now.has_succeeded, item)) for item in items)
        is_within = unexcused <= now.steps[group]["group"].get("max_failures", 0)
        if after.state(group) == "done":
            require(is_within and group not in self.cancelled_groups, 6, f"{group} should have failed")
        else:
            require(not is_within or now.steps[group].get("cancel"), 6, f"{group} should be done")
        self.seen["excused items"] += unexcused < len(items) - clean
        self.seen["cancelled groups"] += is_within and group in self.cancelled_groups

    def ended(self, id, now, after):
        """An attempt's result has landed."""
        if now.state(id) != "running":
            self.late_at = next(self.clock)
            self.seen["late results"] += 1
        self.changed(after)

    def steered(self, action, named, now, after):
        """A person has retried, skipped, cancelled or amended the steps `named`."""
        ids = {*named, *(id for id in now.steps if now.group_of(id) in named)}
        if action == "skip":  # These are done on a person's word from now on.
            self.taken_at = {id: time for id, time in self.taken_at.items() if id not in ids}
        if action == "cancel":
            self.cancelled_groups |= {id for id in named if now.items(id) and now.state(id) == "pending"}
            # To cancel a waiting step is a person's decision on the work before it, and no new failure of any work.
            self.failed_at |= {id: 0 for id in ids if now.state(id) == "pending"}
            self.handled -= {earlier for id in ids for earlier in now.before(id)}
        else:
            self.is_out_of_time = False
            groups = {now.group_of(id) for id in ids & now.steps.keys()} - {None}
            ids |= {id for id in now.steps if now.group_of(id) in groups}
            self.given_up = {id for id in self.given_up & after.steps.keys() if not ids & {id, *now.before(id)}}
            later = {id for id in now.steps if ids & now.before(id)}
            related = {e for id in (ids | later) & now.steps.keys() for e in (id, *now.before(id))}
            self.handled -= related
            self.cancelled_groups = {
                group
                for group in self.cancelled_groups & after.steps.keys()
                if (group not in named or action == "amend")
                and (
                    group not in ids | later or any("cancel" in after.steps[id] for i in after.items(group) for id in i)
                )
            }
            for id in (
                id for id in after.steps if after.steps[id] != now.steps.get(id) and "claim" not in after.steps[id]
            ):
                self.starts[id] = 0
                self.taken_at.pop(id, None)
        self.changed(after)

    def replanned(self, was_warned, now, after):
        """An export with --keep-done has been planned in the chain's place."""
        owed, taken_for_done = self.owed, {id for id in self.handled if after.state(id) == "done"}
        require(not taken_for_done, 9, f"{taken_for_done} is marked as done, although a handler ran for it")
        self.__dict__.update(Referee().__dict__, seen=self.seen, owed=owed)
        for id in (id for id in after.steps if after.steps[id].get("when") == "always" and after.state(id) == "done"):
            work = {e: after.steps[e] for e in after.needs(id) if after.state(e) == "pending"}
            repeated = [e for e, step in work.items() if "command" in step and step.get("when") != "failed"]
            if any("if" not in after.steps[e] for e in repeated):
                require(was_warned, 9, f"{repeated} will run after its clean-up {id}, with no warning")
                self.seen["spent clean-ups"] += 1
        kept = (id for id in after.steps if after.state(id) == "done" and not now.result(id, "skipped"))
        self.taken_at = dict.fromkeys(kept, next(self.clock))
        self.changed(after)

    def changed(self, now):
        """Check what must hold at every moment."""
        time = next(self.clock)
        self.failed_at = {id: self.failed_at.get(id, time) for id in now.steps if now.state(id) == "failed"}
        self.owed = {id for id in self.owed & now.steps.keys() if now.state(id) in ("pending", "running")}
        for group, step in now.steps.items():
            if size := step.get("group", {}).get("max_parallel"):
                busy = [i for i in now.items(group) if any(self._may_be_at_work(now, id) for id in i)]
                require(len(busy) <= size, 4, f"{group} has {busy} at work")

    @staticmethod
    def _may_be_at_work(now, id):
        is_lost = now.state(id) == "failed" and now.result(id, "lost") and not now.steps[id].get("rerun_if_lost")
        return now.state(id) == "running" or is_lost

    def clearing(self, reported):
        """`reported` are the clean-ups that a `clear` would now name as dropped."""
        require(self.owed <= set(reported), 7, f"{self.owed - set(reported)} would be dropped in silence")

    def at_rest(self, now, state):
        """No step runs, and no machine finds one to take. `state` is the word for the chain."""
        for id, step in now.steps.items():
            require(now.is_over(id), 5, f"{id} waits for nothing")
            if id in self.owed and (group := now.group_of(id)):
                is_limited = "max_failures" in now.steps[group]["group"] or "when" not in now.steps[group]
                require(is_limited, 7, f"the clean-up {id} is owed, and has not run")
            if now.state(id) == "done" and id in self.taken_at:
                self._verdict_stands(id, step, now)
        is_done = all(map(now.has_succeeded, now.steps))
        require(state == ("done" if is_done else "failed"), 8, f"the chain is {state}")
        undone = {id for id in self.handled if now.state(id) == "done"}
        require(not (is_done and undone), 8, f"the chain is done, although a handler ran for {undone}")
        self.seen[state] += 1

    def _verdict_stands(self, id, step, now):
        """A step that was skipped, a handler and a group must have been judged on how their needs stand now."""
        time = self.taken_at[id]
        if step.get("when") == "failed" and "group" not in step and not now.result(id, "skipped"):
            causes = now.causes(id)
            is_new = causes and all(self.failed_at.get(cause, 0) > time for cause in causes)
            require(not (is_new and self.late_at < time), 7, f"the handler {id} has not run for {causes}")
        elif self.late_at > time or not all(map(now.is_over if "when" in step else now.releases, now.needs(id))):
            return
        elif now.result(id, "skipped"):
            # A `cancel` ends a step that was ruled out, and so changes its state, but brings no work back.
            is_moot = "KARR_STATE" in step.get("if", "") and any("cancel" in now.steps[n] for n in now.needs(id))
            is_right = now.has_nothing_to_handle(id) or not now.condition(id) or is_moot
            require(is_right, 5, f"{id} stays skipped, although it should now run")
        elif "group" in step:
            require(now.result(id, "outputs")["done"] == str(now.clean_items(id)), 6, f"{id} has an old count")
