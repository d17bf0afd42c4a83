"""Expands a step with `for_each` into ordinary steps: those of each item, and one that sums them up."""

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ...documents.checking import shown, suggestion
from ...errors import KarrError
from ..card_names import board_name, card_item, card_of
from ..step import Step
from . import shorthand
from .sizes import Size

GROUP_SCHEMA = "chain#/$defs/group"
_OWN_KEYS = ("id", "needs", "for_each", "max_parallel", "max_failures", "steps", "done", "when", "note")
SINGLE_KEYS = ("kind", "command", "script", "ask", "expect", "ticket", "job", "params")
"""These keys describe the only step of a group without `steps`, so they cannot be combined with `steps`."""
_SELECTORS = ("machines", "param", "cards")
_LONGEST_SLUG = 64

Fields = Mapping[str, Any]


class Found(NamedTuple):
    """The items of a fan-out, in order."""

    items: Sequence[str]
    after: Mapping[str, Sequence[str]] = {}
    """For each item that has dependencies, the items that it waits for."""
    left_out: Mapping[str, str] = {}
    """The reason for each item that was left out."""
    may_be_empty: bool = False
    """Whether finding no card is a success with nothing to do, as it is for a job."""


Finder = Callable[[str, Fields], Found | None]
"""Gives the items for a group's id and its `for_each`, where those depend on the fleet. None means not yet known."""


def find_nothing(group: str, selector: Fields) -> None:
    """Leave the items open, as for a job that is only being checked."""


def keeping(steps: Mapping[str, Step], otherwise: Finder) -> Finder:
    """Return a finder that reuses the items of the groups in `steps`, unless a group's `for_each` has changed."""

    def find(group: str, selector: Fields) -> Found | None:
        if group in steps and steps[group].is_group and source_of(steps[group]).get("for_each") == selector:
            kept = steps[group].group
            return Found(kept.items, kept.after, kept.left_out, may_be_empty=True)
        return otherwise(group, selector)

    return find


def content_with_no_card(find: Finder) -> Finder:
    """Return a finder for which a board with no card to pick gives a group with no items."""
    return lambda group, selector: (found := find(group, selector)) and found._replace(may_be_empty=True)


def _is_over_cards(group: Fields) -> bool:
    return isinstance(group["for_each"], Mapping) and "cards" in group["for_each"]


def source_of(group: Step) -> dict[str, Any]:
    """Return the step with `for_each` that a group was expanded from."""
    try:
        return dict(json.loads(group.group.source))
    except (ValueError, TypeError):
        raise KarrError(f"the source of the group {group.id} is damaged") from None


def templates(group: Fields) -> Iterator[Any]:
    """Yield the steps of one item, under their short ids. The group's other keys are defaults for them."""
    defaults = {key: value for key, value in group.items() if key not in (*_OWN_KEYS, *SINGLE_KEYS)}
    single = {"id": group["id"], **{key: group[key] for key in SINGLE_KEYS if key in group}}
    steps = group.get("steps", [single])
    if _is_over_cards(group):
        # These are placeholders for each item's own board and card.
        steps = [{**step, "repo": ".", "ticket": "1"} if isinstance(step, dict) else step for step in steps]
    inner = {step.get("id") for step in steps if isinstance(step, dict) and isinstance(step.get("id"), str)}
    for step in steps:
        needs = step.get("needs", []) if isinstance(step, dict) else None
        if isinstance(needs, list) and not any(isinstance(need, str) and need in inner for need in needs):
            # The step needs no other step of its item, so it inherits the group's needs and `when`.
            own = {need for need in needs if isinstance(need, str)}
            when = {"when": group["when"]} if "when" in group else {}
            step = {**when, **step, "needs": [*needs, *(n for n in group.get("needs", ()) if n not in own)]}
        yield shorthand.with_defaults(shorthand.with_kind(step), defaults) if isinstance(step, dict) else step


def items_of(group: Fields, parameters: Mapping[str, str], find: Finder, *, may_lack: bool) -> Found:
    """Return a group's items, or raise if it has none. If they cannot be known yet, return one placeholder."""
    selector = group["for_each"]
    if isinstance(selector, list):
        if not selector:
            raise KarrError("its list is empty")
        return Found(selector)
    if len([key for key in _SELECTORS if key in selector]) != 1:
        raise KarrError(f"it must be a list, or have exactly one of: {', '.join(_SELECTORS)}")
    if "status" in selector and "cards" not in selector:
        raise KarrError("`status` belongs only beside `cards`")
    if "cards" in selector and (
        "ticket" in group or any({"repo", "ticket"} & step.keys() for step in group.get("steps", ()))
    ):
        raise KarrError("each card gives its steps their `repo` and `ticket`, so leave those out")
    if "param" in selector:
        found = _in_parameter(selector["param"], parameters, may_lack)
        empty = f"the parameter {selector['param']} is empty"
    elif "cards" in selector:
        found, empty = find(group["id"], selector), f"no card can be picked in {', '.join(selector['cards'])}"
    else:
        found, empty = find(group["id"], selector), no_machine_words(selector)
    if found is None:
        return Found([card_item(selector["cards"][0], "1") if "cards" in selector else "item"])
    unwanted = {item.casefold() for item in selector.get("except", ())}
    items = [item for item in found.items if item.casefold() not in unwanted]
    if not (items or ("cards" in selector and found.may_be_empty)):
        raise KarrError("`except` leaves no item" if found.items else empty)
    # Items are not signed, so a machine that checks a signed job relies on this.
    if "machines" in selector and "" in items:
        raise KarrError("a machine's name is empty, so its steps would run on any machine")
    for item in items if "cards" in selector else ():
        if card_of(item)[0] not in selector["cards"] or not re.fullmatch("[1-9][0-9]*", card_of(item)[1]):
            raise KarrError(f"the item {shown(item)} is no card of those boards")
    return found._replace(items=items)


def _in_parameter(name: str, parameters: Mapping[str, str], may_lack: bool) -> Found | None:
    if name not in parameters:
        raise KarrError(f"the chain has no parameter {shown(name)}{suggestion(name, parameters)}")
    items = items_in(parameters[name])
    return Found(items) if items or not may_lack else None


def items_in(value: str) -> list[str]:
    """Split the value of a parameter into items."""
    return [item.strip() for item in value.split(",") if item.strip()]


def no_machine_words(selector: Fields) -> str:
    return f"no machine has the label {', '.join(selector['machines'])}; only workers are known (`machine list`)"


class Expansion(NamedTuple):
    """A checked group, with the steps of one item and its items."""

    group: Fields
    templates: Sequence[Step]
    found: Found
    source: Fields
    """The group as `export` is to write it."""

    def size_of_further_items(self) -> Size:
        """Measure what `steps` would make beyond the templates, without making it."""
        items, each = self.found.items, len(self.templates)
        links = sum(map(len, self.found.after.values())) * each * each
        size = Size(needs=len(items) * each + links, text=sum(map(len, items)) * each)
        for template in self.templates:
            size = size.plus(Size.of(template.fields), times=max(0, len(items) - 1))
        return size

    def steps(self) -> list[Step]:
        """Return the steps of every item, followed by the group step."""
        members = [
            self._member(step, position, item)
            for position, item in enumerate(self.found.items, 1)
            for step in self.templates
        ]
        ids = [step.id for step in members]
        for unknown in self.group.get("done", {}).keys() - ids:
            raise KarrError(f"`done` names {shown(unknown)}, which is no step of this group")
        limits = {key: self.group[key] for key in ("max_parallel", "max_failures") if key in self.group}
        if _is_over_cards(self.group):
            limits.setdefault("max_failures", len(self.found.items))  # A failure holds up only what depends on it.
            limits |= {"after": dict(self.found.after), "left_out": dict(self.found.left_out)}
        source = json.dumps({key: value for key, value in self.source.items() if key != "done"}, sort_keys=True)
        own = {key: self.group[key] for key in ("id", "when", "note") if key in self.group}
        needs = [*self.group.get("needs", ()), *ids]
        group = {"items": list(self.found.items), **limits, "source": source}
        return [*members, Step.of({**own, "kind": "group", "needs": needs, "group": group})]

    def _member(self, template: Step, position: int, item: str) -> Step:
        group, selector = self.group, self.group["for_each"]
        ids, needs = self._ids(item), list(template.needs)
        if "steps" not in group or ids.keys().isdisjoint(needs):
            needs += [id for earlier in self.found.after.get(item, ()) for id in self._ids(earlier).values()]
        member = {"group": group["id"], "item": item, "place": position}
        fields = template.fields | {
            "id": ids[template.id],
            "needs": [ids.get(need, need) for need in needs],
            "member": member | ({"step": template.id} if "steps" in group else {}),
        }
        if isinstance(selector, Mapping) and "machines" in selector and template.traits.runs_command:
            # Items are not signed, but the labels are, so each machine can verify that the selector covers it.
            fields |= {"machine": item, "runs_on": list(dict.fromkeys([*selector["machines"], *template.runs_on]))}
        if _is_over_cards(group):
            fields |= dict(zip(("repo", "ticket"), card_of(item), strict=True))
        if (outputs := group.get("done", {}).get(fields["id"])) is not None:
            fields |= {"state": "done", **({"result": {"outputs": outputs}} if outputs else {})}
        return Step.of(fields)

    def _ids(self, item: str) -> dict[str, str]:
        """Return the full id of each of an item's steps, by its short one."""
        repo, card = card_of(item)
        # Only the board's name is shortened, never the card's number.
        name = f"{slug(board_name(repo).strip('.') or 'card')}-{card}" if _is_over_cards(self.group) else slug(item)
        stem = f"{self.group['id']}-{name}"
        return {step.id: f"{stem}-{step.id}" if "steps" in self.group else stem for step in self.templates}


def slug(item: str) -> str:
    """Spell an item as part of a step's id. An item with no ASCII letter, digit or _ is replaced by its hash."""
    plain = re.sub("[^A-Za-z0-9_]+", "-", item).strip("-")[:_LONGEST_SLUG]
    return plain or hashlib.sha256(item.encode(errors="replace")).hexdigest()[:8]


def check_ids(steps: Iterable[Step], taken: dict[str, str]) -> None:
    """Add the members' ids to `taken`, in lower case. Raise if an id is too long or is already there."""
    for step in (step for step in steps if step.member.group):
        item = f"the item {shown(step.member.item)}"
        if len(step.id) > 200:
            raise KarrError(f"{item} would give a step an id of more than 200 characters")
        if step.id.lower() in taken:
            raise KarrError(f"{item} and {taken[step.id.lower()]} would share the step id {step.id}")
        taken[step.id.lower()] = item
