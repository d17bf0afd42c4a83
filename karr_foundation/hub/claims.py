"""Reads and renews claims, on steps and on the coordinator's turn alike."""

from collections.abc import Mapping

from ..documents.writer import dump
from ..errors import InvalidDocument, RemoteError
from ..model.claims import Claimable
from ..model.record import replace
from ..model.running import attempt
from ..model.step import StepAddress
from . import planner
from .hub import Hub
from .layout import TURN, read_step, step_payload, step_ref


def version(hub: Hub, subject: Claimable) -> str | None:
    """Return the commit that holds the subject now. It changes with each claim, renewal and result."""
    return hub.refs.refs.get(_ref(subject))


def renew(hub: Hub, held: Mapping[str, Claimable], stuck: Mapping[str, str] = {}) -> set[str]:
    """Renew the claims with these tokens in one push, and return the tokens that still hold their subjects.

    `stuck` says, for some of them, why their command cannot be ended.
    """
    try:
        return _renew_together(hub, held, stuck)
    except RemoteError as refusal:
        if not (refusal.by_ref and len(held) > 1):
            raise
        renewed: set[str] = set()
        for token, subject in held.items():  # One locked ref must not cost the other steps their leases.
            try:
                renewed |= _renew_together(hub, {token: subject}, stuck)
            except RemoteError as error:
                if not error.by_ref:
                    raise
        if not renewed:
            raise
        hub.warn(str(refusal))
        return renewed


def _renew_together(hub: Hub, held: Mapping[str, Claimable], stuck: Mapping[str, str]) -> set[str]:
    def write() -> set[str]:
        renewals = {token: _renewal(hub, subject, token, stuck.get(token)) for token, subject in held.items()}
        writes = {_ref(held[token]): payload for token, payload in renewals.items() if payload}
        if writes:
            hub.refs.publish(writes, witnesses=writes)
        return {token for token, payload in renewals.items() if payload}

    return hub.refs.decide(write, pull=False)


def _ref(subject: Claimable) -> str:
    return step_ref(*subject) if isinstance(subject, StepAddress) else TURN


def _renewal(hub: Hub, subject: Claimable, token: str, stuck: str | None) -> bytes | None:
    """Return the subject's payload with its claim renewed, if it still runs under that token. Reads only its ref."""
    if not isinstance(subject, StepAddress):
        turn = planner.last_turn(hub)
        return dump(replace(turn, claim=attempt.renewed(turn.claim)).fields) if turn.is_held_by(token) else None
    try:
        step = read_step(hub.refs.read(_ref(subject)) or b"", _ref(subject))
    except InvalidDocument:
        return None
    if step.state != "running" or step.token != token:
        return None
    return step_payload(replace(step, claim=attempt.renewed(step.claim, stuck)))
