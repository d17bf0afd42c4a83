"""Small pieces of English that messages share."""

from collections.abc import Iterable, Mapping


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def listed(items: Iterable[str], most: int = 5) -> str:
    items = list(items)
    return ", ".join(items[:most]) + (f" and {len(items) - most:,} more" if len(items) > most else "")


def outcome(kind: str) -> str:
    """The log keeps Perl's "skipped", but a person would take that for the `skip` command's doing."""
    return "left for another machine" if kind == "skipped" else kind


def tallied(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {outcome(kind)}" for kind, count in sorted(counts.items()))
