"""Checks a chain document as a whole, and expands it into the steps that are stored. Nothing here does I/O."""

import collections
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ...documents import schema
from ...documents.checking import Problem, problems, refuse, shown
from ...documents.reader import Document
from ...errors import KarrError
from .. import graph, header_keys
from ..chain import Header
from ..limits import Limits
from ..record import replace
from ..schedule import Schedule
from ..source import Source
from ..step import RUNTIME_FIELDS, Step
from . import all_needs, fan_out, labels, need_pitfalls, own_checks, parameters, pitfalls, shorthand, sizes, step_checks
from .graph_checks import cycle_words, graph_problems, group_problems, id_of
from .parameters import Parameter
from .shorthand import STEP_SCHEMA
from .sizes import MAX_STEPS, Meter, Size

TIMING_KEYS = ("schedule", "timezone", "catch_up", "overlap", "each_machine")
_CHAIN_SCHEMA = "chain#/$defs/chain"
_OPTIONS = (*header_keys.FROM_DOCUMENT, "defaults", "params", *TIMING_KEYS)


class Plan(NamedTuple):
    """A chain document that has passed every check, ready to be stored."""

    steps: tuple[Step, ...]
    header: Header
    """The planned keys and the values of the parameters. It has no id yet."""
    warnings: tuple[str, ...]
    parameters: Mapping[str, Parameter] = {}
    options: Mapping[str, Any] = {}
    """All keys of the document but `steps`."""
    has_label_parameters: bool = False
    """Whether the document gives a label as `{param: NAME}`. Its steps have only the values."""

    @property
    def timing(self) -> dict[str, Any]:
        """The keys that say when and where a job starts. They mean nothing to a chain."""
        return {key: self.options[key] for key in TIMING_KEYS if key in self.options}


def envelope(document: Document) -> tuple[list[Any], dict[str, Any]]:
    """Split a document into its steps, which are not checked, and its header options."""
    steps, options, found = _unwrap(document)
    refuse(document, found)
    return steps, options


def step_locations(document: Document) -> dict[str, tuple[str | int, ...]]:
    """Return where each step or group stands in a document that has passed `check`, by its id."""
    return {str(step["id"]): (*_steps_key(document), n) for n, step in enumerate(envelope(document)[0])}


def check(
    document: Document,
    given: Mapping[str, str] = {},
    *,
    inherited: Mapping[str, str] = {},
    lacking_values: bool = False,
    find: fan_out.Finder = fan_out.find_nothing,
    source: Source = Header.source,
) -> Plan:
    """Return the plan that a document describes with the `given` values for its parameters.

    `inherited` values count for the parameters that the document still has. With `lacking_values`, a required one may
    have none, as when a job is added. `find` gives the items of fan-outs over the fleet. With a `source`, the
    shell steps that name no `repo` run in it.
    Raises InvalidDocument with everything that is wrong.
    """
    listed, options, outer = _unwrap(document)
    if len(listed) > MAX_STEPS:
        refuse(document, [Problem((), f"{len(listed):,} steps, but the limit is {MAX_STEPS:,}")])
    if not listed and not outer:
        outer = [Problem(("steps",), "a chain needs at least one step")]
    unsound = {problem.location[0] for problem in outer if problem.location}
    defaults = {} if "defaults" in unsound else options.get("defaults", {})
    declared = None if "params" in unsound else {n: Parameter.of(p) for n, p in options.get("params", {}).items()}
    given = {**{name: value for name, value in inherited.items() if name in (declared or {})}, **given}
    outer += [] if declared is None else parameters.problems(declared, given, may_lack=lacking_values)
    if unsound.isdisjoint(TIMING_KEYS):
        outer += Schedule(tuple(options.get("schedule", ())), options.get("timezone", "UTC")).problems()
    outer += _under(("defaults",), "", step_checks.in_env(defaults.get("env", {})))

    limits = Limits.of({} if "limits" in unsound else options.get("limits", {}))
    outer += limits.problems
    base = _steps_key(document)
    meter, entries, siblings = Meter(), [], all_needs.Siblings(listed)
    for number, written in enumerate(listed):
        try:
            entries.append(_entry((*base, number), written, defaults, meter, siblings))
        except KarrError as error:
            refuse(document, [Problem((*base, number), f"step {id_of(written) or f'number {number + 1}'}: {error}")])
    outer += (found for number, problem in siblings.problems() for found in entries[number].own.located([problem]))
    refuse(document, itertools.chain(outer, _entry_problems(entries, declared)))

    values = parameters.values(declared or {}, given)
    has_label_parameters = any(
        any(labels.parameters_in(each)) for each in (defaults, *(e.own.written for e in entries))
    )
    if has_label_parameters:
        known = {name: given.get(name, parameter.default) for name, parameter in (declared or {}).items()}
        entries = _with_plain_labels(document, entries, defaults, known)
    typed = [[draft.typed(has_source=bool(source)) for draft in entry.drafts] for entry in entries]
    refuse(document, _too_large(entries, values))
    refuse(document, _beyond_one_machine(entries, typed) if "each_machine" in options else ())
    items_of = functools.partial(fan_out.items_of, parameters=values, find=find, may_lack=lacking_values)
    steps = _expanded(document, entries, typed, items_of, meter)
    kept = {key: value for key, value in options.items() if key in header_keys.FROM_DOCUMENT}
    header = replace(Header.of(kept | ({"params": values} if values else {})), source=source)
    if why := sizes.why_unstorable(header.fields):
        refuse(document, [Problem((), f"the header: {why}")])
    doubts = [
        *_under(("defaults",), "", pitfalls.in_env(defaults.get("env", {}))),
        *pitfalls.in_parameters(values),
        *_doubts(document, entries, typed, values, source),
        *(Problem(("limits",), text) for text in limits.warnings),
    ]
    warnings = tuple(document.message(*doubt) for doubt in doubts)
    return Plan(steps, header, warnings, declared or {}, options, has_label_parameters)


class _Draft(NamedTuple):
    """One step of a document, which may be a step of a group, before it is checked."""

    location: tuple[str | int, ...]
    label: str
    written: Any
    full: Any
    """This is the step with its kind and the defaults filled in."""
    needs_all: bool = False

    def typed(self, *, has_source: bool) -> Step:
        """Return the step as it is stored, once it has passed its checks."""
        step = Step.of(shorthand.spelled_out(self.full) | ({"needs_all": True} if self.needs_all else {}))
        is_in_source = has_source and step.traits.is_plain and "repo" not in self.full and not step.worktree
        return replace(step, in_source=True) if is_in_source else step

    def located(self, found: Iterable[Problem]) -> Iterator[Problem]:
        """Turn locations that are relative to the step into locations in the document."""
        return _under(self.location, f"step {self.label}: ", found)


class _Entry(NamedTuple):
    """One item of a document's list of steps: a step, or a group with the steps of one of its items."""

    own: _Draft
    drafts: Sequence[_Draft]
    group: Mapping[str, Any] | None = None
    problems: Sequence[Problem] = ()
    """The faults in a group's own keys. Its steps are checked only if those keys fit the schema."""
    source: Mapping[str, Any] = {}
    """The group with each `needs: "*"` as it was written."""


def _entry(
    location: tuple[str | int, ...], raw: Any, defaults: Mapping[str, Any], meter: Meter, siblings: all_needs.Siblings
) -> _Entry:
    """Fill in one item of the list of steps. Raises if that takes the chain past a limit on its size."""

    def counted(full: Any) -> Any:
        meter.add(Size.of(full))
        return full

    is_group = isinstance(raw, Mapping) and "for_each" in raw
    source = schema.conform(raw, schema.load(fan_out.GROUP_SCHEMA if is_group else STEP_SCHEMA))
    written = siblings.spelled_out(source)
    label = id_of(written) or f"number {int(location[-1]) + 1}"
    own = _Draft(location, label, written, written, needs_all=written is not source)
    if not is_group:
        full = shorthand.with_defaults(shorthand.with_kind(written), defaults) if isinstance(written, dict) else written
        return _Entry(own, [own._replace(full=counted(full))])
    found = [p for p in problems(written, fan_out.GROUP_SCHEMA) if p.location[:1] != ("steps",) or len(p.location) == 1]
    clashing = (key for key in fan_out.SINGLE_KEYS if key in written and "steps" in written)
    found += [Problem((key,), f"it has both 'steps' and '{key}'; put that into one of the steps") for key in clashing]
    if found:
        return _Entry(own, [], written, found)
    group, source = shorthand.with_defaults(written, defaults), shorthand.with_defaults(source, defaults)
    inner = all_needs.Siblings(group.get("steps", ()))
    if "steps" in group:
        group["steps"] = [inner.spelled_out(step) for step in group["steps"]]
    templates = [counted(template) for template in fan_out.templates(counted(group))]
    if "steps" not in group:
        return _Entry(own, [own._replace(full=templates[0])], group, source=source)
    drafts = [
        _Draft((*location, "steps", number), f"{own.label}/{id_of(step) or f'number {number + 1}'}", step, full)
        for number, (step, full) in enumerate(zip(group["steps"], templates, strict=True))
    ]
    found = [*step_checks.in_env(written.get("env", {})), *group_problems(group)]
    found += (Problem(("steps", number, *problem.location), problem.cause) for number, problem in inner.problems())
    return _Entry(own, drafts, group, found, source)


def _entry_problems(entries: Sequence[_Entry], declared: Mapping[str, Parameter] | None) -> Iterator[Problem]:
    """Find what is wrong with each step, between the steps of each group, and between the entries."""
    ids = {id_of(entry.own.written) for entry in entries}
    for entry in entries:
        yield from entry.own.located(entry.problems)
        known = (
            {**declared, "KARR_ITEM": Parameter(), "KARR_CARD": Parameter()}
            if entry.group and declared is not None
            else declared
        )
        for draft in entry.drafts:
            yield from draft.located(_step_problems(draft.written, draft.full, known))
        if entry.group and "steps" in entry.group:
            for number, problem in graph_problems([draft.written for draft in entry.drafts], outside=ids):
                yield from entry.drafts[number].located([problem])
    for number, problem in graph_problems([entry.own.written for entry in entries]):
        yield from entries[number].own.located([problem])


def _with_plain_labels(
    document: Document, entries: Sequence[_Entry], defaults: Mapping[str, Any], values: Mapping[str, str | None]
) -> list[_Entry]:
    """Replace each `{param: NAME}` among the labels of checked entries with its value."""
    found = [*_under(("defaults",), "", labels.problems(defaults, values))]
    found += (problem for entry in entries for problem in entry.own.located(labels.problems(entry.own.written, values)))
    refuse(document, found)
    return [
        entry._replace(
            drafts=[draft._replace(full=labels.filled_in(draft.full, values)) for draft in entry.drafts],
            group=entry.group and labels.filled_in(entry.group, values),
            source=labels.filled_in(entry.source, values),
        )
        for entry in entries
    ]


def _too_large(entries: Sequence[_Entry], values: Mapping[str, str]) -> Iterator[Problem]:
    """Find the steps that could not be stored, or whose variables would keep their command from starting."""
    of_parameters = sizes.variables_size(values)
    for draft in (draft for entry in entries for draft in entry.drafts):
        variables = of_parameters + sizes.variables_size(draft.full.get("env", {}))
        if why := sizes.why_too_many_variables(variables, "the parameters and its `env`"):
            yield from draft.located([Problem(("env",), why)])
        elif why := sizes.why_unstorable(draft.full):
            yield from draft.located([Problem(("script" if "script" in draft.full else "command",), why)])


def _beyond_one_machine(entries: Sequence[_Entry], typed: Sequence[Sequence[Step]]) -> Iterator[Problem]:
    """Find what a job with `each_machine` may not have. `typed` has the checked steps of each entry."""
    for entry, own in zip(entries, typed, strict=True):
        yield from entry.own.located(own_checks.in_group(entry.group) if entry.group else ())
        for draft, step in zip(entry.drafts, own, strict=True):
            yield from draft.located(own_checks.in_step(step))


def _doubts(
    document: Document,
    entries: Sequence[_Entry],
    typed: Sequence[Sequence[Step]],
    values: Mapping[str, str],
    source: Source,
) -> Iterator[Problem]:
    """Yield the warnings about each step as it was written. `typed` has the checked steps of each entry."""
    plain = [step for entry, own in zip(entries, typed, strict=True) if not entry.group for step in own]
    branched = [step for step in plain if step.worktree]
    outer = {step.id: step for step in plain} | {
        entry.own.label: _stand_in(entry.group) for entry in entries if entry.group
    }
    for entry, own in zip(entries, typed, strict=True):
        peers, with_worktree = (own, [step for step in own if step.worktree]) if entry.group else (plain, branched)
        known = collections.ChainMap({step.id: step for step in own}, outer) if entry.group else outer
        for draft, step in zip(entry.drafts, own, strict=True):
            yield from draft.located(pitfalls.in_step(step, values, peers, with_worktree))
            yield from draft.located(need_pitfalls.in_step(step, known))
            yield from draft.located(() if source else pitfalls.without_source(step))
            yield from draft.located(pitfalls.joined_lines(document, draft.location, draft.written))
            yield from draft.located(pitfalls.in_env(draft.written.get("env", {})))
            yield from draft.located(pitfalls.cut_at_a_hash(document, draft.location, draft.written))


def _stand_in(group: Mapping[str, Any]) -> Step:
    """Return a placeholder for a group's step, for checking the steps that need it before its items are known."""
    seen = {key: group[key] for key in ("id", "needs", "when", "may_fail") if key in group}
    return Step.of({**seen, "kind": "group", "group": {"items": ["item"]}})


def _expanded(
    document: Document,
    entries: Sequence[_Entry],
    typed: Sequence[Sequence[Step]],
    items_of: Callable[[Mapping[str, Any]], fan_out.Found],
    meter: Meter,
) -> tuple[Step, ...]:
    """Return the steps to store, with each group expanded. `typed` has the checked steps of each entry."""
    steps: list[Step] = []
    found: list[Problem] = []
    taken = {entry.own.label.lower(): f"the step {entry.own.label}" for entry in entries}
    for entry, own in zip(entries, typed, strict=True):
        if not entry.group:
            steps += own
            continue
        try:
            expansion = fan_out.Expansion(entry.group, own, items_of(entry.group), entry.source)
            meter.add(expansion.size_of_further_items())
            fan_out.check_ids(made := expansion.steps(), taken)
            if why := sizes.why_unstorable(made[-1].fields):
                raise KarrError(f"the group's own step holds its items and its whole text, and {why}")
            steps += made
        except KarrError as error:
            found += entry.own.located([Problem(("for_each",), f"for_each: {error}")])
    if any(entry.group for entry in entries) and (loop := graph.cycle({step.id: step.needs for step in steps})):
        first = next(entry.own for entry in entries if entry.group and entry.own.label in loop)
        found += first.located([Problem((), cycle_words(loop))])
    refuse(document, found)
    return tuple(steps)


def _under(location: tuple[str | int, ...], opening: str, found: Iterable[Problem]) -> Iterator[Problem]:
    """Prefix each problem's location with `location`, and its text with `opening`."""
    return (Problem((*location, *problem.location), opening + problem.cause) for problem in found)


def _steps_key(document: Document) -> tuple[str, ...]:
    """Return the location of the list of steps, which may be the whole document."""
    return () if isinstance(document.value, list) else ("steps",)


def _unwrap(document: Document) -> tuple[list[Any], dict[str, Any], list[Problem]]:
    """Return the steps, the header options, and the problems with everything but the steps."""
    value = document.value
    if isinstance(value, (list, tuple)):
        return list(value), {}, []
    if not isinstance(value, Mapping):
        what = "is empty" if value is None else f"is {shown(value)}"
        return [], {}, [Problem((), f"the document {what}; a chain is a mapping with 'steps', or a list of steps")]
    steps = value.get("steps")
    is_list = isinstance(steps, (list, tuple))
    stand_in = {"steps": [{"id": "a", "kind": "plan"}]} if is_list else {}
    outer = schema.conform({**value, **stand_in}, schema.load(_CHAIN_SCHEMA))
    options = {key: outer[key] for key in _OPTIONS if key in outer}
    return list(steps or ()) if is_list else [], options, problems(outer, _CHAIN_SCHEMA)


def _step_problems(written: Any, full: Any, declared: Mapping[str, Parameter] | None) -> Iterator[Problem]:
    """Find what is wrong with one step on its own. `full` is the step with its kind and the defaults filled in."""
    found = problems(full, STEP_SCHEMA)
    for location, cause in found:
        if len(location) == 1 and location[0] in RUNTIME_FIELDS - {"state"}:
            cause = f"'{location[0]}' is written by ticks; a plan cannot set it"
        yield Problem(location, cause)
    if not isinstance(full, dict):
        return
    if "outputs" in full and full.get("state") != "done":
        yield Problem(
            ("outputs",), "'outputs' belongs only on a step with `state: done`; a command writes to $KARR_OUTPUT"
        )
    if "kind" not in full:
        yield Problem(
            (), "'kind' is missing, and there is no 'command', 'script', 'ask', 'job' or 'ticket' to imply it"
        )
    # The remaining checks use only the valid keys, so that one run reports as many problems as it can.
    unsound = {problem.location[0] for problem in found if problem.location}
    unsound |= {"if"} if declared is None or "needs" in unsound else set()
    unsound |= {"when"} if "needs" in unsound else set()
    sound = {"id": "", "kind": "", **{key: value for key, value in full.items() if key not in unsound}}
    both = {key: sound[key] for key in ("command", "script") if key in sound}
    yield from step_checks.in_step(
        Step.of(shorthand.spelled_out(sound) | (both if len(both) > 1 else {})), declared or {}
    )
    yield from step_checks.in_env(written.get("env", {}) if "env" not in unsound else {})
