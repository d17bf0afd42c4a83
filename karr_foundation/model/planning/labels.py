"""Fills in `{param: NAME}` where it stands for a label, so that a stored step has only plain labels."""

from collections.abc import Iterator, Mapping
from typing import Any

from ...documents.checking import Problem, shown, suggestion


def parameters_in(step: Mapping[str, Any]) -> Iterator[tuple[tuple[str | int, ...], str]]:
    """Yield the location and the name of each parameter that a checked step, group or `defaults` takes as a label."""
    selector = step.get("for_each")
    machines = selector.get("machines", ()) if isinstance(selector, Mapping) else ()
    for location, labels in ((("runs_on",), step.get("runs_on", ())), (("for_each", "machines"), machines)):
        yield from ((location, label["param"]) for label in _listed(labels) if isinstance(label, Mapping))
    for number, inner in enumerate(step.get("steps", ())):
        yield from ((("steps", number, *location), name) for location, name in parameters_in(inner))


def problems(step: Mapping[str, Any], values: Mapping[str, str | None]) -> Iterator[Problem]:
    """Find the labels whose parameter is unknown or empty. A value of None is one that has yet to be given."""
    for location, name in parameters_in(step):
        if name not in values:
            yield Problem(location, f"the chain has no parameter {shown(name)}{suggestion(name, values)}")
        elif values[name] is not None and not str(values[name]).strip():
            yield Problem(location, f"the parameter {name} is empty, so it cannot stand for a label")


def filled_in(step: Mapping[str, Any], values: Mapping[str, str | None]) -> dict[str, Any]:
    """Return a checked step or group with plain labels. One whose value has yet to be given is left out."""

    def plain(labels: Any) -> list[str]:
        found = (values[label["param"]] if isinstance(label, Mapping) else label for label in _listed(labels))
        return [label for label in found if label]

    filled = dict(step)
    if "runs_on" in step:
        filled["runs_on"] = plain(step["runs_on"])
    if isinstance(selector := step.get("for_each"), Mapping) and "machines" in selector:
        filled["for_each"] = {**selector, "machines": plain(selector["machines"])}
    if "steps" in step:
        filled["steps"] = [filled_in(inner, values) for inner in step["steps"]]
    return filled


def _listed(labels: Any) -> list[Any]:
    return [labels] if isinstance(labels, (str, Mapping)) else list(labels or ())
