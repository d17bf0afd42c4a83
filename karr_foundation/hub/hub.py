"""One clone of the hub."""

import os
import time

from ..errors import KarrError, Warn, log_warning
from ..git.repository import Git
from ..model.chain import Chain
from ..model.step import ID
from .mailbox import Mailbox
from .refs import NAMED_CHAINS, HubRefs, chain_prefix
from .runlog import RunLogs
from .stored_chain import StoredChain

Repository = Git | str | os.PathLike[str]


class Hub:
    """Reads come from this process's view of the refs, which `pull` and `refs.reload` renew."""

    def __init__(self, git: Repository, warn: Warn = log_warning) -> None:
        self.git = git if isinstance(git, Git) else Git(git)
        self.warn = warn
        self.refs = HubRefs(self.git, warn)
        self.logs = RunLogs(self.refs)
        self.mailbox = Mailbox(self.refs)
        self._chains: dict[str, StoredChain] = {}
        self._named = self.refs.watch(NAMED_CHAINS)
        self.stored("")

    def stored(self, name: str) -> StoredChain:
        if name not in self._chains:
            self._chains[name] = StoredChain(self.refs, chain_prefix(name), name)
        return self._chains[name]

    def chain(self, name: str) -> Chain:
        return self.stored(name).view()

    def names(self) -> list[str]:
        """The chains that have a header, the default one first."""
        for ref in self._named:
            name, _, rest = ref[len(NAMED_CHAINS) :].partition("/")
            if rest == "meta" and ID.fullmatch(name) and len(name) <= 200:
                self.stored(name)
        self._named.clear()
        return sorted(name for name, stored in self._chains.items() if stored.header_ref in self.refs.refs)

    def pull(self, *names: str) -> None:
        """Pull, and again if one of the chains `names` shows only a part of somebody's push."""
        self.refs.pull()
        for pause in (0.02, 0.1, 0.4):
            if not any(chain.header and chain.fault for chain in map(self.chain, names)):
                return
            time.sleep(pause)
            self.refs.pull()

    def existing(self, name: str) -> Chain:
        chain = self.chain(name)
        if not chain.header:
            others = ", ".join(other or "the default one" for other in self.names())
            what = f"no chain named {name}" if name else "no default chain" if others else "no chain"
            hint = f"; it has: {others}" if others else ""
            raise KarrError(chain.fault or f"{self.git.directory} has {what}{hint}")
        return chain
