"""Runs a graph of jobs across machines, with a git remote as the only coordinator."""

# Every command runs this before it can handle Ctrl-C, so nothing is imported here, not even `typing`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .api.cards import Cards
    from .api.executor import Executor
    from .api.jobs import Jobs
    from .api.questions import Questions
    from .api.store import ChainStore
    from .errors import InvalidDocument, KarrError
    from .git.repository import Git

__version__ = "0.3.0"
__all__ = ["Cards", "ChainStore", "Executor", "Git", "InvalidDocument", "Jobs", "KarrError", "Questions"]

_HOMES = {
    "Cards": "api.cards",
    "ChainStore": "api.store",
    "Executor": "api.executor",
    "Git": "git.repository",
    "InvalidDocument": "errors",
    "Jobs": "api.jobs",
    "KarrError": "errors",
    "Questions": "api.questions",
}


def __getattr__(name: str) -> "Any":
    """Import an exported name on first use, so that each command loads only what it needs."""
    import importlib

    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
