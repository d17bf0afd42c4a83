"""This machine's config file, and where it says that repositories are."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ..documents import checking, reader, schema
from ..documents.reader import Document
from ..errors import KarrError


class Config(NamedTuple):
    path: Path
    """Where the file is or would be; `agents.state` and `assignment.yml` lie beside it."""
    values: Mapping[str, Any] = {}
    document: Document = Document(None)
    warnings: tuple[str, ...] = ()

    def get(self, key: str, default: Any = None) -> Any:
        return self.values.get(key, default)

    @property
    def exists(self) -> bool:
        return bool(self.document.source)

    @property
    def lease(self) -> float:
        lease: float = self.get("lease", 300)
        return lease

    @property
    def labels(self) -> set[str]:
        return {*self.get("labels", ()), host_name(), host_name().partition(".")[0]}

    @property
    def allowed_signers(self) -> Path | None:
        return self.resolve(self.values["trust"]["allowed_signers"]) if "trust" in self.values else None

    def resolve(self, path: str) -> Path:
        """Relative to the file, since cron and steps do not stand where its author did."""
        return self.path.parent / os.path.expanduser(path)

    def directories_named(self, name: str) -> list[Path]:
        """The entries of `dirs` and the children of `scan` that have this last component."""
        listed = [Path(os.path.normpath(self.resolve(path))) for path in self.get("dirs", ())]
        listed += [self.resolve(folder) / name for folder in self.get("scan", ())]
        found = (path.resolve() for path in listed if path.name == name and os.path.isdir(path))
        return list(dict.fromkeys(found))


def host_name() -> str:
    return os.uname().nodename


def default_path() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")) / "karr-foundation/config.yml"


def load(path: str | os.PathLike[str] | None = None) -> Config:
    """Only the default file may be absent: one that was asked for may hold the `trust` that guards us."""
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
        # Any other unknown key is only a warning, but this slip would switch trust off.
        inner = value if isinstance(value, dict) and key != "trust" and not key.startswith("x-") else ()
        if key == "allowed_signers" or "allowed_signers" in inner:
            raise KarrError(document.message((key,), "allowed_signers belongs under 'trust:'"))
    # Each agent is checked on its own, so that one bad definition does not stop the others.
    agents = document.value.get("agents")
    rest = {key: value for key, value in document.value.items() if key != "agents" or not isinstance(agents, dict)}
    lines = {**document.lines, id(rest): document.lines[id(document.value)]}
    values = checking.checked(Document(rest, document.source, lines), "config")
    return Config(file, values, document, tuple(unknown_keys(document, (), "config")))


def unknown_keys(document: Document, place: tuple[str, ...], reference: str) -> list[str]:
    mapping, known = document.value, schema.load(reference)["properties"]
    for key in place:
        mapping = mapping[key]
    unknown = [key for key in mapping if key not in known and not key.startswith("x-")][: checking.MAX_PROBLEMS]
    return [document.message((*place, key), f"ignoring the {checking.unknown_key(key, known)}") for key in unknown]
