"""Changes the refs in which this machine shares its logs, and uploads no byte that the remote already has."""

from collections.abc import Callable, Iterable, Mapping

from ..documents.writer import dump_json
from ..errors import LostRace, RemoteError
from ..git.repository import RefUpdate
from ..git.side_store import SideStore
from ..model import stamps
from ..model.output_pieces import Piece
from ..model.record import replace
from ..model.running import live_logs
from ..model.running.live_logs import LiveLog
from ..model.running.log_volumes import Log, Volumes
from . import output_refs
from .output_refs import INDEX, LIVE, Index, StoredLog


class OutputWriter:
    """Keeps a view of one machine's refs on the remote. The store has all the objects of that view."""

    def __init__(self, store: SideStore, folder_name: str) -> None:
        """`folder_name` is the machine's name as its refs spell it."""
        self.refs: Mapping[str, str] = {}
        """The view. The caller keeps it from one process to the next."""
        self.has_garbage = False
        """Whether the store may hold objects that the view does not need."""
        self.store, self._prefix = store, f"{output_refs.FOLDER}{folder_name}/"
        self._listed: dict[int, tuple[str, dict[Log, StoredLog]]] = {}

    def resume(self, refs: Mapping[str, str]) -> None:
        """Go on from a view that this or another process has kept."""
        self.refs = refs
        self.store.prepare()

    def start_afresh(self) -> None:
        """Drop the store, since it is damaged. The next push finds that the remote has refs, and fetches them."""
        self.store.wipe()
        self.resume({})

    def index(self) -> Index:
        return output_refs.read_index(self.store, self.refs.get(INDEX))

    def volumes(self) -> Volumes:
        return {start: list(logs) for start, logs in self._stored().items()}

    def blobs(self) -> dict[Log, str]:
        return {log: place.blob for logs in self._stored().values() for log, place in logs.items()}

    def is_outdated(self) -> bool:
        """Ask the remote whether somebody else has changed the refs. This downloads nothing."""
        return self.store.remote.refs_under(self._prefix) != self.refs

    def look(self) -> bool:
        """Ask the remote for the refs, and say whether the view was wrong.

        That happens after a lost reply, a restore or `machine forget`, or if another clone has this machine's name.
        """
        remote, listed = self.store.remote, self.store.remote.refs_under(self._prefix)
        if changed := [name for name, commit in listed.items() if self.refs.get(name) != commit]:
            self.has_garbage = True
            remote.fetch_objects([self._prefix + name for name in changed], having=self.refs.values())
            if self.store.lacking(listed.values()):
                raise LostRace(f"another clone is writing {self._prefix}")
        was_wrong, self.refs = listed != self.refs, listed
        self.has_garbage |= was_wrong
        return was_wrong

    def extended(self, log: LiveLog, new: list[Piece]) -> LiveLog:
        """Store the new pieces of a running attempt, and return its entry for the index."""
        strands = dict(log.strands)
        for number, piece in live_logs.to_upload(new):
            blobs, parent = {"data": self.store.store_blob(piece.content)}, strands.get(str(number))
            strands[str(number)] = self.store.store_commit(blobs, filter(None, [parent]), str(piece.start))
        needed = live_logs.still_needed(strands, size := new[-1].end)
        self.has_garbage |= len(needed) < len(strands)
        return replace(log, size=size, strands={number: strands[number] for number in needed})

    def publish_live(self, running: Mapping[str, LiveLog]) -> None:
        """Make the remote have these running attempts. Raises LostRace if the view was wrong, and mends the view."""
        self._publish(running, output_refs.volume_tips(self.refs), [])

    def publish_volumes(self, running: Mapping[str, LiveLog], volumes: Volumes, read: Callable[[Log], bytes]) -> None:
        """Do what `publish_live` does, and store these volumes in that push. `read` gives a new log's content."""
        self._publish(running, *self._store_volumes(volumes, read))

    def sweep(self) -> None:
        self.store.sweep(self.refs.values())
        self.has_garbage = False

    def _publish(self, running: Mapping[str, LiveLog], tips: Mapping[int, str], carried: list[str]) -> None:
        refs = {str(start): tip for start, tip in tips.items()}
        # Git sends no file that a parent on the remote has. So for one push, `live` descends from the commits whose
        # logs move to another volume.
        if held := [*(tip for log in running.values() for tip in log.strands.values()), *carried]:
            refs[LIVE] = self.store.store_commit({}, held, "karr live logs")
        if refs:  # The token makes each push conflict with any that it has not seen.
            index = {"token": stamps.token(), "running": {token: log.fields for token, log in running.items()}}
            refs[INDEX] = self.store.git.store([dump_json(index | ({"carrying": True} if carried else {}))])[0]
        before = self.index()
        self.has_garbage |= before.carrying or bool(before.running.keys() - running.keys())
        self._push(refs)

    def _push(self, refs: Mapping[str, str]) -> None:
        changed = sorted({name for name, _ in refs.items() ^ self.refs.items()})
        updates = [RefUpdate(self._prefix + name, refs.get(name), self.refs.get(name)) for name in changed]
        try:
            if updates:
                self.store.remote.push_bulk(updates)
        except RemoteError as error:
            self.has_garbage = True
            if error.rejected and self.look():
                raise LostRace(f"{self._prefix} has changed on the remote") from None
            raise
        self.refs = refs

    def _stored(self) -> dict[int, dict[Log, StoredLog]]:
        """List the volumes. Of one that has only grown since it was last listed, only the new commits are read."""
        listed = {}
        for start, tip in sorted(output_refs.volume_tips(self.refs).items()):
            known, logs = self._listed.get(start, (None, {}))
            if known and known != tip and self.store.git.is_ancestor(known, tip):
                logs = logs | output_refs.logs_in(self.store, tip, [known])
            elif known != tip:
                logs = output_refs.logs_in(self.store, tip)
            listed[start] = tip, logs
        self._listed = listed
        return {start: logs for start, (_, logs) in listed.items()}

    def _store_volumes(self, volumes: Volumes, read: Callable[[Log], bytes]) -> tuple[dict[int, str], list[str]]:
        """Return the commit of each volume, and the commits from which logs were taken over one by one."""
        old, old_tips = self._stored(), output_refs.volume_tips(self.refs)
        places = {log: place for logs in old.values() for log, place in logs.items()}
        tips, carried, kept_whole = {}, list[str](), set[int]()
        for start, logs in volumes.items():
            wanted = set(logs)
            whole = [one for one, its_logs in old.items() if its_logs and its_logs.keys() <= wanted]
            added = [log for log in logs if not any(log in old[one] for one in whole)]
            blobs = {log: places[log].blob if log in places else self.store.store_blob(read(log)) for log in added}
            tips[start] = self._commit(blobs, [old_tips[one] for one in whole])
            carried += [places[log].commit for log in added if log in places]
            kept_whole.update(whole)
        self.has_garbage |= kept_whole != old.keys()
        return tips, carried

    def _commit(self, blobs: Mapping[Log, str], parents: Iterable[str]) -> str:
        if len(parents := list(parents)) == 1 and not blobs:
            return parents[0]
        files = {f"{log.token}-{log.size}": blob for log, blob in blobs.items()}
        return self.store.store_commit(files, parents, output_refs.volume_message(blobs))
