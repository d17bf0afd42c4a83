"""The addresses of the pages. The address of a run always holds its id, so that it never comes to mean another."""

from typing import Any
from urllib.parse import quote, urlencode

from flask import request

from ..model.chain import Chain

_DEFAULT = "_default"  # No chain can have this name.
_LONGEST = 4000


def name_of(segment: str) -> str:
    """Return the chain's name that a part of an address stands for."""
    return "" if segment == _DEFAULT else segment


def chain(name: str, id: str | None, *path: str, **query: Any) -> str:
    """Return the address of a chain. From a page of one machine's own job, it stays `on` that machine."""
    return _address("chains", name, *path, **{"id": id, "on": request.args.get("on"), **query})


def step(of: Chain, step_id: str, **query: Any) -> str:
    return chain(of.name, of.id, "steps", step_id, **query)


def whole_log(of: Chain, step_id: str, attempt: int, **query: Any) -> str:
    return chain(of.name, of.id, "steps", step_id, "log", attempt=attempt, **query)


def steering(of: Chain, action: str, *steps: str, **query: Any) -> str:
    """Return the address of the page that confirms a steering command."""
    return chain(of.name, of.id, action, step=steps or None, **query)


def job(name: str, *path: object, **query: Any) -> str:
    return _address("jobs", name, *map(str, path), **query)


def start_again(of: Chain) -> str:
    """Return the address of a job's page, with the form filled in as for that chain. Long values do not fit in it."""
    values = {f"param.{name}": value for name, value in of.header.params.items()}
    address = _address("jobs", of.name, on=request.args.get("on"), **values)
    return address if len(address) <= _LONGEST else job(of.name)


def machine(name: str) -> str:
    return _address("machines", name)


def source(tree: str, **query: Any) -> str:
    return _address("sources", tree, **query)


def card(item: str) -> str:
    return page("/card", name=item)


def page(address: str, **query: Any) -> str:
    """Return an address with a query, less the keys that have no value."""
    given = urlencode({key: value for key, value in query.items() if value is not None}, doseq=True, errors="replace")
    return f"{address}?{given}" if given else address


def _address(section: str, name: str, /, *path: str, **query: Any) -> str:
    parts = (quote(part, safe="", errors="replace") for part in (name or _DEFAULT, *path))
    return page("/".join(["", section, *parts]), **query)
