"""Finds the hub, the chain and the step that an address names, or ends the request."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import flask
from flask import request

from ..errors import KarrError
from ..execution.context import MachineContext
from ..hub import own_hubs
from ..hub.hub import Hub
from ..model.chain import Chain
from ..model.step import ID, Step
from ..views.overview import HistoryCache
from . import links
from .viewer import viewer


class Place(NamedTuple):
    """The hub that has a page's chains: the real one, or with `on` in the address that machine's own."""

    machine: MachineContext
    histories: HistoryCache
    real: Hub
    on: str | None = None

    @property
    def published_at(self) -> int | None:
        """When the machine has published this view of its own hub."""
        return own_hubs.published_at(self.machine.hub) if self.on else None

    def chain(self, segment: str) -> Chain:
        """Return the chain with the address's `id`, live or past; or without an id the present one."""
        name, id = name_in(segment), request.args.get("id")
        if id is None:
            try:
                return self.machine.hub.existing(name)
            except KarrError as error:
                flask.abort(404, str(error))
        if found := self.histories.find(name, id):
            return found
        lateness = f"{self.on} has yet to publish it" if self.on else "it has yet to be fetched"
        flask.abort(404, f"That run is not here. Either {lateness}, or the history no longer keeps it.")


@contextlib.contextmanager
def place() -> Iterator[Place]:
    """Yield the request's place, with the viewer's reading lock held."""
    if on := request.args.get("on"):
        with viewer().reading() as machine:
            on = (machine.hub.machines.find(on) or flask.abort(404, f"No machine is called {on}.")).name
        viewer().pull_beside(("own", on), lambda hub: own_hubs.pull_one(hub, on))
    with viewer().reading() as machine:
        if not on:
            yield Place(machine, viewer().histories, machine.hub)
            return
        with contextlib.closing(own_hubs.of_machine(machine.hub, on)) as own:
            yield Place(MachineContext(own, machine.config, takes_steps=False), HistoryCache(own), machine.hub, on)


def pinned(chain: Chain) -> Chain:
    """Return the chain if the address holds its id, and otherwise send the browser to the address that does."""
    if "id" not in request.args:
        address = links.chain(chain.name, chain.id, *request.path.split("/")[3:], on=None)
        flask.abort(flask.redirect("&".join(filter(None, [address, request.query_string.decode("latin-1")]))))
    return chain


def name_in(segment: str) -> str:
    if (name := links.name_of(segment)) and not (ID.fullmatch(name) and len(name) <= 200):
        flask.abort(404, "No chain can have that name.")
    return name


def step_in(chain: Chain, step_id: str) -> Step:
    return chain.steps.get(step_id) or flask.abort(
        404, chain.broken.get(step_id) or f"The {chain.label} has no step {step_id}."
    )
