"""Shows random honest histories to clones that sleep, and whose fetches are torn. None may see a rewind.

python -m tests.hub.honest_histories FIRST_SEED END
"""

import collections
import copy
import functools
import itertools
import random
import sys
import tempfile
from pathlib import Path
from unittest import mock

from karr_foundation import Git
from karr_foundation.git.repository import RefUpdate
from karr_foundation.hub import retired, rewinds
from karr_foundation.hub.extra import EXTRA
from karr_foundation.hub.history import History
from karr_foundation.hub.hub import Hub
from karr_foundation.hub.layout import CLEARED, HISTORY, header_ref, job_ref, read_step, step_ref
from karr_foundation.hub.log_pruning import ARCHIVED
from tests.hub.honest_work import HonestWork
from tests.support.fleet import HUB, Fleet

TURNS = 40


class Onlooker:
    """What one clone knows of a history as it follows it. `pull` asks `rewinds` what `HubRefs` would ask.

    A listing of the remote spans a number of pushes drawn from `tears`, and shows each ref as of any moment in that
    span. With `lingering`, the last of those pushes may still be half applied in later listings, until a pause.
    """

    def __init__(self, trial, *, tears=(0,), lingering=False):
        self.refs, self.second_looks = {}, 0
        self._hub, self._moments, self._chance = trial.hub, trial.moments, trial.chance
        self._tears, self._lingering = tears, lingering
        self._git = copy.copy(trial.hub.repository)
        self._git.state_directory = Path(tempfile.mkdtemp(dir=trial.hub.directory))
        self.go_to(0)

    def go_to(self, position):
        """Let the remote come to rest at that moment."""
        self.position = self._earliest = min(position, len(self._moments) - 1)
        self._shown = {}

    def history(self, view=None):
        return History(self._hub.refs, self.refs if view is None else view)

    def pull(self):
        """Return the evidence of a rewind, if a second look confirms it. Otherwise take in what has come."""
        if rewinds.find(self.history(), self._git, self.refs, remote := self._fetch(always_histories=False)):
            self.second_looks += 1
            self.go_to(self.position)
            if found := rewinds.find(self.history(), self._git, self.refs, remote := self._fetch()):
                return found[0].evidence
        headers = {ref for ref, _ in self.refs.items() ^ remote.items() if ref.endswith("/meta")}
        rewinds.note_headers(self._git, [(self.refs.get(ref), remote.get(ref)) for ref in sorted(headers)])
        self.refs = remote
        return None

    def _fetch(self, always_histories=True):
        fetched = {ref: oid for ref, oid in self._listing().items() if not ref.startswith(HISTORY)}
        signs = [ref for ref, _ in fetched.items() ^ self.refs.items() if ref == CLEARED or ref.endswith("/meta")]
        histories = self._listing() if always_histories or signs else self.refs
        fetched |= {ref: oid for ref, oid in histories.items() if ref.startswith(HISTORY)}
        if unsure := list(rewinds.possibly_replaced(self.history(fetched), self._git, self.refs, fetched)):
            headers = self._listing()
            retired.add(self._git, [id for ref, id in unsure if headers.get(ref) == fetched[ref]])
        return fetched

    def _listing(self):
        first = self._earliest
        self.position = min(self.position + self._chance.choice(self._tears), len(self._moments) - 1)
        listed = {}
        for ref in sorted({ref for moment in self._moments[first : self.position + 1] for ref in moment.refs}):
            self._shown[ref] = self._chance.randint(max(first, self._shown.get(ref, 0)), self.position)
            listed[ref] = self._moments[self._shown[ref]].refs.get(ref)
        self.position = min(self.position + self._chance.choice(self._tears), len(self._moments) - 1)
        self._earliest = max(first, self.position - self._lingering)
        return {ref: oid for ref, oid in listed.items() if oid}


class Trial:
    """One seed's history, and the checks on it. `seen` counts what has happened."""

    def __init__(self, seed, git):
        git.update_refs([RefUpdate(ref, None) for ref in git.list_refs(HUB, EXTRA)])
        self.chance, self.hub = random.Random(seed), Hub(git, lambda warning: None)
        self.work = HonestWork(self.hub, self.chance)
        with mock.patch("time.time", lambda: self.work.now):
            self.work.play(TURNS)
        self.moments = self.work.moments
        self.seen = collections.Counter(moment.move for moment in self.moments[1:])
        self.seen["roll-over"] = int(any(ref.endswith("/old") for moment in self.moments for ref in moment.refs))
        self.seen["archived logs"] = int(ARCHIVED in self.moments[-1].refs)

    def compare_all_versions(self):
        """No version of a step or a job looks earlier than any version before it."""
        git, versions = self.hub.repository, collections.defaultdict(dict)
        for ref, oid in (pair for moment in self.moments for pair in moment.refs.items()):
            versions[ref][oid] = None
        for ref, oids in versions.items():
            if "/step/" in ref:
                steps = [read_step(git.read(oid), ref) for oid in oids]
                self._compare(steps, rewinds.went_back)
                self._undo_claims(steps)
            elif ref.startswith("jobs/"):
                self._compare([rewinds.job_at(git, ref, {ref: oid}) for oid in oids], rewinds.job_went_back)

    def _compare(self, versions, went_back):
        for seen, now in itertools.combinations(versions, 2):
            self.seen["pairs of versions"] += 1
            assert not went_back(seen, now), f"false alarm from\n{seen.fields} to\n{now.fields}"

    def _undo_claims(self, versions):
        """A command may be running under any claim, so each version from before that claim must look earlier."""
        for earlier, later in itertools.combinations(versions, 2):
            if later.state == "running" and later.chain == earlier.chain and later.token != earlier.token:
                self.seen["a claim undone"] += 1
                assert rewinds.went_back(later, earlier), f"no alarm from\n{later.fields} back to\n{earlier.fields}"

    def follow(self, sleeps, *, tears=(0,), lingering=False):
        """A clone follows the history. Only a push that is half applied in two pulls may make it look twice."""
        clone, began = Onlooker(self, tears=tears, lingering=lingering), 0
        while began < len(self.moments) - 1:
            began, alarm = clone.position, clone.pull()
            self.seen["pulls"] += 1
            assert not alarm, f"false alarm in moments {began} to {clone.position}: {alarm}"
            assert lingering or not clone.second_looks, f"false evidence in moments {began} to {clone.position}"
            if sleep := self.chance.choice(sleeps):
                clone.go_to(clone.position + sleep)
        self.seen["second looks"] += clone.second_looks

    def swap(self):
        """A clone is shown a moment after a later one. It must stop if work could run again, and later go on."""
        earlier, later = sorted(self.chance.sample(range(len(self.moments)), 2))
        saw_both, clone = self.chance.random() < 0.5, Onlooker(self)
        for position in [earlier] * saw_both + [later]:
            clone.go_to(position)
            assert not (alarm := clone.pull()), f"false alarm from moment {earlier} to {later}: {alarm}"
        if why := self._why_alarming(self.moments[earlier], self.moments[later], clone, saw_both):
            self.seen[why] += 1
            clone.go_to(earlier)
            assert clone.pull(), f"no alarm from moment {later} back to {earlier}, despite {why}"
            clone.go_to(later)
            assert not clone.pull(), "the alarm has outlasted its evidence"

    def _why_alarming(self, earlier, later, clone, saw_both):
        undone, clocks_are_right = later.work - earlier.work, self.work.clock_errors == [0]
        for name, id in earlier.chains.items():
            if id == later.chains.get(name):
                if any(work[0] == id and step_ref(name, work[1]) in earlier.refs for work in undone):
                    return "a command undone"
            elif saw_both:
                return "a seen chain back"
            elif clocks_are_right and (entry := clone.history().find(name, id)):
                header = rewinds.header_at(self.hub.repository, earlier.refs[header_ref(name)])
                if not (header.folded and header.revision > entry.header.revision):  # This one is done, and paused.
                    return "a past chain back"
        for added, name, _ in (work for work in undone if clocks_are_right and work[1] in self.work.names):
            jobs = [rewinds.job_at(self.hub.repository, job_ref(name), moment.refs) for moment in (earlier, later)]
            if jobs[0] and jobs[0].added == added:
                return "a due time undone" if jobs[1] and jobs[1].added == added else "a removed job back"
        since = self.moments[self.moments.index(earlier) + 1 : self.moments.index(later) + 1]
        if not {"job_by_0_2", "remove_job"} & {moment.move for moment in since}:
            for ref in (ref for ref in earlier.refs if ref.startswith("jobs/")):
                if earlier.refs[ref] != later.refs[ref]:
                    return "a job's change undone"
        return None


def tried(seeds):
    """Try each seed, and count what happened. A failure gets the seed, and the moves of its history."""
    seen, seeds = collections.Counter(), iter(seeds)
    while batch := list(itertools.islice(seeds, 50)):
        with tempfile.TemporaryDirectory() as folder, Git(Fleet(Path(folder)).bare("hub").path) as git:
            git.read = functools.cache(git.read)  # It is only asked for commits, which never change.
            for seed in batch:
                seen += _checked(seed, Trial(seed, git))
    return seen


def _checked(seed, trial):
    try:
        trial.compare_all_versions()
        trial.follow([1, 3, 10, 20])
        trial.follow([0, 1, 3, 10], tears=[0, 1, 2, 6])
        trial.follow([0, 0, 0, 3], tears=[0, 0, 0, 1, 4], lingering=True)
        for _ in range(6):
            trial.swap()
    except AssertionError as failure:
        moves = ", ".join(f"{number} {moment.move}" for number, moment in enumerate(trial.moments))
        raise AssertionError(f"seed {seed}: {failure}\n{moves}") from None
    return trial.seen


if __name__ == "__main__":
    print(dict(tried(range(*map(int, sys.argv[1:])))))
