"""The addresses of the pages."""

from typing import Any
from urllib.parse import quote, urlencode

from ..model.chain import Chain

_DEFAULT = "_default"  # No chain can have this name.


def name_of(segment: str) -> str:
    """Return the chain's name that a part of an address stands for."""
    return "" if segment == _DEFAULT else segment


def chain(name: str, id: str | None = None, **query: Any) -> str:
    """Return the address of a name's present chain, or with `id` of that very chain."""
    return _address("chains", name, id=id, **query)


def step(of: Chain, step_id: str, **query: Any) -> str:
    return _address("chains", of.name, "steps", step_id, id=of.id if of.is_past else None, **query)


def whole_log(of: Chain, step_id: str, attempt: int) -> str:
    return _address("chains", of.name, "steps", step_id, "log", id=of.id, attempt=attempt)


def past_step(name: str, id: str, step_id: str) -> str:
    return _address("chains", name, "steps", step_id, id=id)


def steering(name: str, action: str, *steps: str) -> str:
    """Return the address that shows a steering command's confirmation page, and accepts its POST."""
    return _address("chains", name, action, step=steps or None)


def job(name: str) -> str:
    return _address("jobs", name)


def waiting_start(name: str, number: int) -> str:
    """Return the address whose POST drops a start from a job's queue."""
    return _address("jobs", name, "queue", str(number))


def _address(section: str, name: str, *more: str, **query: Any) -> str:
    given = urlencode({key: value for key, value in query.items() if value is not None}, doseq=True)
    return "/".join(["", section, *(quote(part, safe="") for part in (name or _DEFAULT, *more))]) + (
        f"?{given}" if given else ""
    )
