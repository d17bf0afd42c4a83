"""The repository from which a fault run's frequent job is synced, with a script that says which version it is."""

import json
import shlex

from tests.support.fleet import script
from tests.support.sources import JobsRepository


class Team:
    def __init__(self, fleet):
        self._repository = JobsRepository(fleet)
        self.folder = self._repository.folder
        self.notes = fleet.root / "versions"
        """Each run of the script notes its attempt's token here, and its own version."""
        self.versions = {}
        """The script's version in each commit."""

    def define(self, job):
        (self.folder / "job.yml").write_text(json.dumps(job))

    def change_the_script(self):
        version = str(len(self.versions))
        script(self.folder / "version", f"echo $1 {version} >>{shlex.quote(str(self.notes))}")
        self.versions[self._repository.commit()] = version
