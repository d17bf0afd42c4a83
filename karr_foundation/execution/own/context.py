"""The context in which a worker sees its own hub."""

import functools

from ...errors import KarrError
from ...hub import own_hubs, replacing
from ...model.chain import Chain
from ...model.job import Job
from ...model.planning.plan import Plan
from ...model.progress import Progress
from ...model.record import replace
from ..boards import OpenBoards
from ..context import MachineContext
from .slow_secrets import SlowSecrets


class OwnContext(MachineContext):
    """This clone's own hub, for one thread. It has the real clone's locks, secrets, trust, uploads and `notify`."""

    def __init__(self, real: MachineContext) -> None:
        super().__init__(own_hubs.of_this_clone(real.hub, real.warn), real.config)
        self.boards = OpenBoards(real.config, real.hub.repository.twin(), real.warn, offline=True)
        self.courier, self.uploader = real.courier, real.uploader
        self._slow_secrets = SlowSecrets()

    def read_secrets(self, names: frozenset[str]) -> dict[str, bytes]:
        return self._slow_secrets.values(names, functools.partial(super().read_secrets, names))

    def vet(self, job: Job, plan: Plan) -> None:
        """Refuse a job that is not meant for this machine or not trusted, since nobody could clear its chain."""
        labels = plan.timing.get("each_machine", ())
        if not (labels and all(map(self.config.has_label, labels))):
            raise KarrError("its document has no `each_machine` that fits this machine; store the job again")
        if self.config.allowed_signers:
            header, steps = replacing.new_chain(job.name, plan)
            by_id = {step.id: step for step in steps}
            if why := self.distrust(Chain(job.name, replace(header, trigger="manual"), by_id, {}, Progress.of(by_id))):
                raise KarrError(why + ("" if job.signature else "; store the job again with --sign"))
