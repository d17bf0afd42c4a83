"""Lets the ticks of one clone renew their claims in one push, whichever of them makes it."""

import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..local import identity, state
from ..model.claims import COORDINATOR_TURN, Claimable
from ..model.step import StepAddress


class SharedRenewals:
    """A file in which each tick lists its claims, and finds when they were last renewed. Times are monotonic.

    An entry expires unless its tick posts it again, so nobody keeps the claims of a dead or frozen tick alive.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def post(self, held: Mapping[str, Claimable], seconds: float) -> dict[str, float]:
        """Ask other ticks to renew claims for the next `seconds`. Returns when each claim's last renewal began."""
        with self._claims() as claims:
            for token, subject in held.items():
                address = list(subject) if isinstance(subject, StepAddress) else None
                claims[token] = {**claims.get(token, {}), "step": address, "until": time.monotonic() + seconds}
            return {token: claims[token]["renewed"] for token in held if "renewed" in claims[token]}

    def wanted(self) -> dict[str, Claimable]:
        """Return the claims of all ticks that are asking."""
        with self._claims() as claims:
            return {
                t: StepAddress(*claim["step"]) if claim["step"] else COORDINATOR_TURN for t, claim in claims.items()
            }

    def note_renewed(self, tokens: Collection[str], began: float) -> None:
        with self._claims() as claims:
            for token in claims.keys() & tokens:
                claims[token]["renewed"] = began

    @contextmanager
    def _claims(self) -> Iterator[dict[str, Any]]:
        """Yield the entries that have not expired. Entries from another boot or from a copied clone are dropped."""
        with state.editing(self._folder / "renewals.json") as content:
            clone, now = identity.clock(self._folder), time.monotonic()
            listed = state.section(content, "claims") if content.get("clone") == clone else {}
            content.update(clone=clone, claims={t: claim for t, claim in listed.items() if claim["until"] > now})
            yield content["claims"]
