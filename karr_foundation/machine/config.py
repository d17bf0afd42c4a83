"""Loads this machine's config file, and finds the repositories that it names."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, cast

from ..documents import checking, reader, schema
from ..documents.reader import Document
from ..errors import KarrError
from ..model.step import Sharing, Step


class Config(NamedTuple):
    """This machine's settings, with their defaults. The command line loads them and hands them to what it runs."""

    path: Path
    """Where the file is or would be. `agents.state` and `assignment.yml` lie beside it."""
    values: Mapping[str, Any] = {}
    """The checked settings, without the agents."""
    document: Document = Document(None)
    """The file as it was parsed, from which `agents.roster` reads the agents."""
    warnings: tuple[str, ...] = ()

    @property
    def exists(self) -> bool:
        """Whether the settings were read from a file."""
        return bool(self.document.source)

    @property
    def hub(self) -> str | None:
        """The path of the repository that holds the chains, as written; pass it to `resolve`."""
        return cast(str | None, self.values.get("hub"))

    @property
    def dirs(self) -> Sequence[str]:
        """The repositories that steps and links may name by their last path component, as written."""
        return cast(Sequence[str], self.values.get("dirs", ()))

    @property
    def scan(self) -> Sequence[str]:
        """The directories whose direct children count as `dirs`, as written."""
        return cast(Sequence[str], self.values.get("scan", ()))

    @property
    def concurrent(self) -> int:
        """How many steps one tick runs at once."""
        return cast(int, self.values.get("concurrent", 1))

    @property
    def trouble_after(self) -> float:
        """The seconds for which this machine may fail to pull or push, before people are told."""
        return min(300, self.stuck_after)

    @property
    def given_name(self) -> str | None:
        """The name that the config gives this machine, if it gives one."""
        return cast(str | None, self.values.get("machine"))

    @property
    def name(self) -> str:
        """The name by which the fleet knows this machine."""
        return self.given_name or host_name().partition(".")[0]

    @property
    def poll(self) -> float:
        """The seconds between an idle worker's pulls of the hub."""
        return cast(float, self.values.get("poll", 10))

    @property
    def heartbeat(self) -> float:
        """The seconds between two renewals of a worker's machine record."""
        return cast(float, self.values.get("heartbeat", 900))

    @property
    def lease(self) -> float:
        """The seconds of silence after which this machine's claims count as lost."""
        return cast(float, self.values.get("lease", 300))

    @property
    def notify(self) -> str | None:
        """The shell command that gets each event as JSON on its standard input."""
        return cast(str | None, self.values.get("notify"))

    @property
    def default_agent(self) -> str | None:
        """The name of the agent for boards that name none."""
        return cast(str | None, self.values.get("default_agent"))

    @property
    def default_command(self) -> str | None:
        """The agent command for every board. Only --command outranks it."""
        return cast(str | None, self.values.get("default_command"))

    @property
    def default_prompt(self) -> str | None:
        """The prompt for boards that set none."""
        return cast(str | None, self.values.get("default_prompt"))

    @property
    def routing(self) -> str | None:
        """Advice for the coordinator on which agent suits which work."""
        return cast(str | None, self.values.get("routing"))

    @property
    def max_replans(self) -> int:
        """How many chains in a row the coordinator may plan with no step done, before a person must act."""
        return cast(int, self.values.get("max_replans", 3))

    @property
    def probe_every(self) -> str:
        """How long a failing agent rests unless it sets its own time, as a duration such as `600` or `10m`."""
        return cast(str, self.values.get("probe_every", "600"))

    @property
    def outage_patience(self) -> float:
        """The seconds for which `run` waits for a remote that has gone away."""
        return cast(float, self.values.get("outage_patience", 120))

    @property
    def stuck_after(self) -> float:
        """The seconds for which a ready step may wait in a chain where nothing happens, before people are told."""
        return cast(float, self.values.get("stuck_after", 900))

    @property
    def share_every(self) -> float | None:
        """The seconds between two uploads of running steps' output, if the config fixes them."""
        return cast(float | None, self.values.get("share_every"))

    @property
    def keep_output(self) -> int:
        """How many bytes of shared logs this machine keeps on the remote."""
        return cast(int, self.values.get("keep_output", 200 * 2**20))

    def sharing_of(self, step: Step) -> Sharing:
        """Say how much of its output a step shares when it runs here."""
        return cast(Sharing, self.values.get("share_output", False)) if step.share_output is None else step.share_output

    @property
    def secrets(self) -> Mapping[str, Mapping[str, str]]:
        """For each secret that this machine has, the `file` or the `command` that gives its value."""
        return cast(Mapping[str, Mapping[str, str]], self.values.get("secrets", {}))

    def wants_notice_of(self, event: str) -> bool:
        """Say whether the `notify` command is to get this kind of event."""
        return event in self.values.get("notify_on", [event])

    def has_label(self, label: str) -> bool:
        """Say whether this machine has a label, in whatever case it is written."""
        return label.casefold() in map(str.casefold, self.labels)

    def runs_by_itself(self, each_machine: tuple[str, ...]) -> bool:
        """Say whether a job with this `each_machine` is one of this machine's own."""
        return bool(each_machine) and all(map(self.has_label, each_machine))

    @property
    def paused_jobs(self) -> set[str]:
        """The jobs with `each_machine` that this machine holds, whatever the hub says."""
        return set(self.values.get("paused_jobs", ()))

    @property
    def labels(self) -> set[str]:
        """The labels that this machine offers to `runs_on`, including its name and its full and short host name."""
        return {*self.values.get("labels", ()), self.name, host_name(), host_name().partition(".")[0]}

    @property
    def allowed_signers(self) -> Path | None:
        """The file of keys that may sign chains, or None if this machine also runs unsigned ones."""
        return self.resolve(self.values["trust"]["allowed_signers"]) if "trust" in self.values else None

    @property
    def approvers(self) -> Path | None:
        """The file of keys that may approve steps, or None if this machine runs no step after a signed approval."""
        path = self.values.get("trust", {}).get("approvers")
        return self.resolve(path) if path else None

    def resolve(self, path: str) -> Path:
        """Expand a path from the config. A relative path starts at the config file's directory."""
        return self.path.parent / os.path.expanduser(path)

    def repositories(self) -> list[Path]:
        """Return the existing `dirs`, and then the children of `scan` that are repositories or have a .karr file."""
        found = [path for path in map(self.resolve, self.dirs) if os.path.isdir(path)]
        for folder in (path for path in map(self.resolve, self.scan) if os.path.isdir(path)):
            found += [
                child
                for child in sorted(folder.iterdir())
                if any(os.path.exists(child / name) for name in (".git", ".karr"))
            ]
        return list(dict.fromkeys(path.resolve() for path in found))

    def directory_named(self, name: str) -> Path | None:
        """Return the one directory that has this name, if any does. Raises KarrError if several do."""
        if len(directories := self.directories_named(name)) > 1:
            raise KarrError(f"the name {name} fits {' and '.join(map(str, directories))}")
        return directories[0] if directories else None

    def directories_named(self, name: str) -> list[Path]:
        """Return the existing directories with this name, among `dirs` and the children of `scan`."""
        listed = [Path(os.path.normpath(self.resolve(path))) for path in self.dirs]
        listed += [self.resolve(folder) / name for folder in self.scan]
        found = (path.resolve() for path in listed if path.name == name and os.path.isdir(path))
        return list(dict.fromkeys(found))


def host_name() -> str:
    return os.uname().nodename


def state_folder() -> Path:
    """Return the directory for what belongs to this user and to no clone: worktrees, and the private hub."""
    return Path(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")) / "karr-foundation"


def worktrees_folder() -> Path:
    """Return the directory that holds this user's worktrees, in one folder for each repository."""
    return state_folder() / "worktrees"


def cache_folder() -> Path:
    """Return this user's cache directory, which may be deleted at any time."""
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "karr-foundation"


def default_path() -> Path:
    """Return where the config file is if neither --config nor $KARR_CONFIG names one."""
    return Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")) / "karr-foundation/config.yml"


def load(path: str | os.PathLike[str] | None = None) -> Config:
    """Read and check the config file at `path`, or else at $KARR_CONFIG, or else at the default path.

    Only the default file may be absent. A file that was asked for may turn on `trust`, so we must not run without it.
    """
    given = path or os.environ.get("KARR_CONFIG")
    file = Path(os.path.abspath(os.path.expanduser(given or default_path())))
    if not given and not os.path.lexists(file):
        return Config(file)
    document = reader.read_file(file)
    if document.value is None:
        return Config(file, {}, document)
    if not isinstance(document.value, dict):
        raise KarrError(f"{file}: the config must be a mapping, not {checking.shown(document.value)}")
    for key, value in document.value.items():
        # Other unknown keys only get a warning, but a misplaced `allowed_signers` would switch trust off.
        inner = value if isinstance(value, dict) and key != "trust" and not key.startswith("x-") else ()
        if key == "allowed_signers" or "allowed_signers" in inner:
            raise KarrError(document.message((key,), "allowed_signers belongs under 'trust:'"))
    # Each agent is checked on its own, so that one bad definition does not stop the others.
    rest = dict(document.value)
    if isinstance(rest.get("agents"), dict):
        del rest["agents"]
    lines = {**document.lines, id(rest): document.lines[id(document.value)]}
    values = checking.checked(Document(rest, document.source, lines), "config")
    return Config(file, values, document, tuple(unknown_keys(document, (), "config")))


def unknown_keys(document: Document, location: tuple[str, ...], reference: str) -> list[str]:
    """Return a warning for each key of the mapping at `location` that the schema `reference` does not know."""
    mapping, known = document.value, schema.load(reference)["properties"]
    for key in location:
        mapping = mapping[key]
    unknown = [key for key in mapping if key not in known and not key.startswith("x-")]
    unknown = unknown[: checking.MAX_PROBLEMS]
    return [document.message((*location, key), f"ignoring the {checking.unknown_key(key, known)}") for key in unknown]
