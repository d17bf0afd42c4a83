"""Runs a graph of jobs across machines, with a git remote as the only coordinator."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .errors import InvalidDocument, KarrError
    from .execution.executor import Executor
    from .git.repository import Git
    from .hub.questions import Questions
    from .hub.store import ChainStore

__version__ = "0.1.0"
__all__ = ["ChainStore", "Executor", "Git", "InvalidDocument", "KarrError", "Questions"]

_HOMES = {
    "ChainStore": "hub.store",
    "Executor": "execution.executor",
    "Git": "git.repository",
    "InvalidDocument": "errors",
    "KarrError": "errors",
    "Questions": "hub.questions",
}


def __getattr__(name: str) -> Any:
    # On demand, so that each command imports only what it uses.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
