"""Draws small chain documents in which the keys that decide what runs meet each other."""

from karr_foundation.model.outputs import variable
from karr_foundation.model.planning.fan_out import Found

ITEMS = "abcd"


def document(chance):
    """Return a valid document of three to six entries, each of which needs only earlier ones, or "*"."""
    entries = []
    for number in range(chance.randint(3, 6)):
        needs = chance.sample(entries, min(len(entries), chance.choice([0, 1, 1, 1, 2, 2])))
        if entries and chance.random() < 0.5 and entries[-1] not in needs:
            needs.append(entries[-1])
        draw = _group if chance.random() < 0.3 else _step
        entries.append(draw(chance, f"s{number}", needs))
    if (with_when := [entry for entry in entries if "when" in entry]) and chance.random() < 0.3:
        chance.choice(with_when)["needs"].append("*")
    return {"params": {"MODE": "on"}, "steps": entries} | ({"cancel_after": 60} if chance.random() < 0.3 else {})


def find_machines(group, selector):
    """The fleet of the simulation, in which each letter of a label is a machine that has it."""
    return Found(list(selector["machines"][0]))


def edited(chance, old):
    """Return a document in which one entry has changed, as for `plan --amend`."""
    entries = list(old["steps"])
    entry = entries[position := chance.randrange(len(entries))]
    if "for_each" in entry and chance.random() < 0.5:
        entries[position] = entry | {"for_each": chance.sample(ITEMS, chance.randint(2, 4))}
    else:
        entries[position] = entry | {"timeout": entry.get("timeout", 0) + 1}
    return old | {"steps": entries}


def _step(chance, id, needs, in_group=False):
    step = {"id": id, "needs": [need["id"] for need in needs], "command": "work"}
    if needs and (when := chance.choice([None, None, None, "always", "always", "failed"])):
        step["when"] = when
    for key, value in (("may_fail", True), ("retries", 1), ("rerun_if_lost", True)):
        if chance.random() < 0.15:
            step[key] = value
    conditions = ["MODE == on", "MODE == off", *["KARR_ITEM != b"] * in_group]
    for need in needs:
        name = variable(need["id"])
        conditions += [f"KARR_STATE_{name} != pending", f"KARR_STATE_{name} == done", f"KARR_RAN_{name} == yes"]
        conditions += [f"KARR_IN_{name}_FAILED == 0"] * 8 * ("for_each" in need)
    if chance.random() < 0.25:
        step["if"] = chance.choice(conditions)
    return step


def _group(chance, id, needs):
    group = _step(chance, id, needs) | {"for_each": list(ITEMS[: chance.randint(2, 3)])}
    if chance.random() < 0.3:
        group["for_each"] = {"machines": "".join(group["for_each"])}
    if chance.random() < 0.2:
        group["may_fail"] = True
    if chance.random() < 0.7:
        group["max_parallel"] = chance.randint(1, 2)
    if chance.random() < 0.5:
        group["max_failures"] = chance.choice([0, 1, 5])
    if "when" in group or chance.random() < 0.4:
        return group
    inner = [_step(chance, "t0", [], in_group=True)]
    for number in range(1, chance.randint(2, 3)):
        own = [inner[-1], *(step for step in inner[:-1] if chance.random() < 0.5)]
        inner.append(_step(chance, f"t{number}", own + [n for n in needs if chance.random() < 0.1], in_group=True))
    return {key: value for key, value in group.items() if key not in ("command", "if")} | {"steps": inner}
