"""Opens a machine's own hub, and makes the writes that only such a hub has."""

import contextlib
import functools
import time
from collections.abc import Mapping

from ..documents.writer import dump_json
from ..errors import Warn
from ..git.namespace import Commit
from ..model.job_requests import Answer
from .extra import ExtraRefs
from .hub import Hub
from .layout import ANSWERS, JOB_COPIES, SETS, SOURCES, chain_prefix, history_refs
from .own_refs import FOLDER, OwnRefs, PublishedRefs, ResultsRef

_STALE_LOCK = 60  # Seconds. The user's own `git gc` holds such a lock for a moment.


def of_this_clone(real: Hub, warn: Warn) -> Hub:
    """Return a new view of this clone's own hub, which has read nothing yet."""
    return Hub(real.repository.apart(FOLDER), warn, OwnRefs)


def of_machine(real: Hub, machine: str) -> Hub:
    """Return a machine's own hub, to be read. In that machine's clone it is live, and elsewhere `pull` fetches it."""
    own = of_this_clone(real, real.warn)
    own.reload()
    if own.machines.find(machine):
        return own
    own.close()
    published = as_published(real, machine)
    published.reload()
    return published


def as_published(real: Hub, machine: str) -> Hub:
    """Return a new view of what a machine has published of its own hub, which has read nothing yet."""
    return Hub(real.repository.apart(FOLDER), real.warn, functools.partial(PublishedRefs, machine))


def published_at(own: Hub) -> int | None:
    """Return when a machine has published this view of its own hub, by its clock. For a live view that is None."""
    return own.refs.published_at() if isinstance(own.refs, PublishedRefs) else None


def forget_machine(real: Hub, machine: str) -> None:
    """Delete what a machine has published."""
    ResultsRef(real.repository, machine, real.warn).delete()


def pull_one(real: Hub, machine: str) -> None:
    """Fetch what one machine has published."""
    ResultsRef(real.repository, machine, real.warn).pull()


def pull_all(real: Hub) -> None:
    """Fetch what all machines have published, in one go."""
    ExtraRefs(real.repository, FOLDER, real.warn).pull()


def to_publish(own: Hub) -> dict[str, str]:
    """Return the refs that a reader needs. Sources are left out, since they must go when the real hub drops them."""
    return {name: oid for name, oid in own.refs.refs.items() if not name.startswith((SOURCES, SETS, JOB_COPIES))}


def is_empty(own: Hub) -> bool:
    return not own.refs.refs


def wipe(own: Hub) -> None:
    own.decide(lambda: own.refs.publish(dict.fromkeys(own.refs.refs)))


def drop_stale_locks(own: Hub) -> None:
    """Delete the lock files that a power cut has left. One worker alone writes these refs, so an old lock is dead."""
    for lock in (own.repository.common_directory / own.refs.layout.shared).glob("**/*.lock"):
        with contextlib.suppress(OSError):
            if abs(time.time() - lock.stat().st_mtime) > _STALE_LOCK:
                lock.unlink()


def source_commit(real: Hub, tree: str) -> str | None:
    return real.refs.refs.get(SOURCES + tree)


def keep_sources(own: Hub, commits: Mapping[str, str]) -> None:
    """Give the own hub these sources, by tree, so that they stay in the clone whatever the real hub drops."""
    writes = {SOURCES + tree: Commit(oid) for tree, oid in commits.items() if own.refs.refs.get(SOURCES + tree) != oid}
    own.refs.publish(writes)


def take_chains(own: Hub, published: Hub, name: str) -> None:
    """Replace the chain and the history of one name with those that the machine had published."""

    def of_the_name(hub: Hub) -> dict[str, Commit]:
        refs = hub.refs.refs
        return {r: Commit(refs[r]) for r in refs if r.startswith(chain_prefix(name)) or r in history_refs(name)}

    own.refs.publish({**dict.fromkeys(of_the_name(own)), **of_the_name(published)})


def answers(own: Hub) -> dict[str, Answer]:
    """Return what this machine has made of each request, by its id."""
    return {id: Answer.of(fields) for id, fields in own.refs.document(ANSWERS, "meta").get("answers", {}).items()}


def store_answers(own: Hub, given: Mapping[str, Answer]) -> None:
    own.refs.publish({ANSWERS: dump_json({"answers": {id: answer.fields for id, answer in given.items()}})})
