"""The command `graph`, which draws a chain for the terminal, as DOT or as Mermaid."""

from collections.abc import Iterator, Sequence

from ..model.kinds import kind_named
from ..model.words import listed
from ..views import chains
from ..views.chains import Node
from . import on_machine
from .arguments import UsageError
from .context import Context
from .terminal import Part

_MAX_LANES = 16
_JSON_KEYS = ("id", "kind", "state", "needs")
_MARKS = {"pending": "○", "running": "◐", "done": "●", "failed": "✗", "stale": "!", "skipped": "-", "partial": "!"}
_FILLS = {"pending": "#eeeeee", "running": "#bfe3ff", "done": "#c8ecc4", "failed": "#f8b9b4", "stale": "#ffe49e"}
_MERMAID_SHAPES = {
    "box": '["{}"]',
    "note": '[["{}"]]',
    "hexagon": '{{{{"{}"}}}}',
    "ellipse": '(["{}"])',
    "component": '[/"{}"/]',
}


def graph(context: Context) -> int:
    form = context["--format"] or "text"
    if form not in ("text", "dot", "mermaid"):
        raise UsageError(f"--format is text, dot or mermaid, not {form!r}", context.command)
    context, _ = on_machine.refreshed(context)
    chain = context.chosen_chain(must_exist=True)
    nodes = chains.nodes(chain)
    if context.json:
        return context.result(
            {
                "chain": chain.id,
                "name": chain.name or None,
                "steps": [{key: getattr(n, key) for key in _JSON_KEYS} for n in nodes],
            }
        )
    if form == "text":
        for row in _drawing(nodes):
            context.terminal.line(*row)
    else:
        context.terminal.block("\n".join(_dot(nodes) if form == "dot" else _mermaid(nodes)))
    return 0


def _drawing(nodes: Sequence[Node]) -> Iterator[list[Part]]:
    """Yield one row a step, as `git log --graph` does. A graph that is too wide for that lists each step's needs."""
    rails = _rails(nodes)
    width = max(map(len, rails), default=0)
    id_width = min(40, max((len(node.id) for node in nodes), default=0))
    for node, rail in zip(nodes, rails or ["*"] * len(nodes), strict=True):
        left, _, right = rail.ljust(width).partition("*")
        notes = [] if kind_named(node.kind).is_plain else [node.kind]
        notes += node.remarks
        if node.needs and not rails:
            notes.append(f"after {listed(node.needs)}")
        mark = (_MARKS[node.word], node.word)
        yield [
            left,
            mark,
            right,
            f" {node.id:<{id_width}}  ",
            (f"{node.word:<7}", node.word),
            "  ",
            (", ".join(notes), "dim"),
        ]


def _rails(nodes: Sequence[Node]) -> list[str]:
    """Draw a lane down from each step to the last one that needs it. `*` marks each row's own step."""
    last_use = {need: node.id for node in nodes for need in node.needs}
    lanes: list[str | None] = []
    rails = []
    for node in nodes:
        joined = [number for number, source in enumerate(lanes) if source in node.needs]
        ending = [number for number in joined if last_use[str(lanes[number])] == node.id]
        if not ending and None not in lanes:
            lanes.append(None)
        if len(lanes) > _MAX_LANES:
            return []
        own = ending[0] if ending else lanes.index(None)
        first, last = min([own, *joined]), max([own, *joined])
        cells = []
        for number, source in enumerate(lanes):
            if number == own:
                cell = "*"
            elif number in joined:
                cell = ("╰┴╯" if number in ending else "├┼┤")[0 if number == first else 2 if number == last else 1]
            else:
                cell = "│" if source else "─" if first < number < last else " "
            cells.append(cell + ("─" if first <= number < last else " "))
        rails.append("".join(cells).rstrip())
        for number in ending:
            lanes[number] = None
        lanes[own] = node.id if node.id in last_use else None
    return rails


def _dot(nodes: Sequence[Node]) -> Iterator[str]:
    yield "digraph chain {"
    yield '  node [shape=box, style=filled, fontname="sans-serif"];'
    for node in nodes:
        kind = kind_named(node.kind)
        shape = "" if kind.shape == "box" else f", shape={kind.shape}"
        label = "\\n".join([node.id, node.word, *node.remarks])
        yield f'  "{node.id}" [label="{label}", fillcolor="{_FILLS[node.state]}"{shape}];'
    yield from (f'  "{need}" -> "{node.id}";' for node in nodes for need in node.needs)
    yield "}"


def _mermaid(nodes: Sequence[Node]) -> Iterator[str]:
    names = {node.id: f"n{number}" for number, node in enumerate(nodes)}  # An id such as `end` is a keyword there.
    yield "flowchart TD"
    for node in nodes:
        label = _MERMAID_SHAPES[kind_named(node.kind).shape].format("<br>".join([node.id, node.word, *node.remarks]))
        yield f"  {names[node.id]}{label}:::{node.state}"
    yield from (f"  {names[need]} --> {names[node.id]}" for node in nodes for need in node.needs)
    yield from (f"  classDef {state} fill:{fill},color:#000" for state, fill in _FILLS.items())
