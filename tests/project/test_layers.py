"""Imports point down the layers, and only the command line prints, in modules at any depth."""

import ast
import configparser
from importlib.util import resolve_name

import pytest

from tests.support.fleet import ROOT

LAYERS = {
    "errors": 0,
    "recent": 0,
    "documents": 1,
    "local": 2,
    "git": 3,
    "model": 4,
    "hub": 5,
    "board": 5,
    "machine": 6,
    "execution": 7,
    "views": 8,
    "operations": 9,
    "api": 10,
    "web": 10,
    "cli": 11,
}
MODEL_FOLDERS = ["running", "planning", "steering", "reporting"]
PACKAGE = ROOT / "karr_foundation"


def nodes(layer):
    """Each syntax node of a layer, with its file."""
    for path in [*PACKAGE.glob(f"{layer}.py"), *(PACKAGE / layer).rglob("*.py")]:
        yield from ((path, node) for node in ast.walk(ast.parse(path.read_bytes())))


def imported_names(path, node):
    """The full dotted names that a node imports, however it spells them."""
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if isinstance(node, ast.ImportFrom):
        module = resolve_name("." * node.level + (node.module or ""), ".".join(path.parent.relative_to(ROOT).parts))
        return [f"{module}.{alias.name}" for alias in node.names]
    return []


def other_layers_used(layer):
    """Each (file, layer that it imports). The package itself and its exports count as a layer of their own name."""
    for path, node in nodes(layer):
        for name in imported_names(path, node):
            top, _, rest = name.partition(".")
            other = rest.partition(".")[0] or top
            if top == PACKAGE.name and other not in (layer, "__version__"):
                yield str(path.relative_to(PACKAGE)), other


def test_every_module_belongs_to_a_layer():
    found = {path.relative_to(PACKAGE).parts[0].removesuffix(".py") for path in PACKAGE.rglob("*.py")}
    assert found - {"__init__", "__main__"} == LAYERS.keys()


@pytest.mark.parametrize("layer", [layer for layer in LAYERS if LAYERS[layer]])
def test_imports_point_down(layer):
    allowed = {other for other in LAYERS if LAYERS[other] < LAYERS[layer]}
    if layer == "model":
        allowed -= {"git", "local"}
    used = set(other_layers_used(layer))
    assert used
    assert sorted((file, other) for file, other in used if other not in allowed) == []


@pytest.mark.parametrize("layer", [layer for layer in LAYERS if not LAYERS[layer]])
def test_the_lowest_modules_import_no_layer(layer):
    assert list(other_layers_used(layer)) == []


@pytest.mark.parametrize("layer", [layer for layer in LAYERS if LAYERS[layer] > LAYERS["hub"]])
def test_only_the_hub_package_handles_the_hubs_refs(layer):
    uses = [(path, n) for path, n in nodes(layer) if isinstance(n, ast.Attribute) and n.attr == "refs"]
    assert [f"{path.name}:{use.lineno}" for path, use in uses if ast.unparse(use.value).endswith("hub")] == []


@pytest.mark.parametrize("layer", [layer for layer in LAYERS if layer != "hub"])
def test_only_the_hub_package_knows_that_a_chain_is_folded(layer):
    uses = [(path, n) for path, n in nodes(layer) if isinstance(n, ast.Attribute) and n.attr in ("folded", "in_refs")]
    assert [f"{path.name}:{use.lineno}" for path, use in uses] == []


@pytest.mark.parametrize("layer", ["api", "web", "cli"])
def test_a_front_end_changes_the_hub_only_through_an_operation(layer):
    modules = ("hub.commit.", "hub.revising", "hub.replacing", "hub.queue_writes")
    modules += ("job_starts", "recover_dead_ticks")
    methods = ("hub.decide", "mailbox.ask", "mailbox.answer", "mailbox.delete", "hub.jobs.store", "hub.jobs.remove")
    methods += ("machines.pause", "machines.resume", "machines.forget", "pools.free", "restoring.settle")
    imported = [name for path, node in nodes(layer) for name in imported_names(path, node)]
    called = [ast.unparse(node.func) for _, node in nodes(layer) if isinstance(node, ast.Call)]
    assert [name for name in imported if any(part in name for part in modules) and not name.endswith("Planned")] == []
    assert [name for name in called if name.endswith(methods)] == []


def test_the_folders_of_the_model_import_only_those_before_them():
    def rank(parts):
        return MODEL_FOLDERS.index(parts[0]) if parts and parts[0] in MODEL_FOLDERS else -1

    used = {
        (path.relative_to(PACKAGE / "model").parts, tuple(name.split(".")[2:]))
        for path, node in nodes("model")
        for name in imported_names(path, node)
        if name.startswith(f"{PACKAGE.name}.model.")
    }
    assert any(rank(own) > rank(other) >= 0 for own, other in used)
    assert [(own, other) for own, other in used if rank(other) > rank(own)] == []


@pytest.mark.parametrize("layer", sorted(LAYERS.keys() - {"errors", "cli"}))
def test_only_the_command_line_prints(layer):
    calls = [(path, n) for path, n in nodes(layer) if isinstance(n, ast.Call) and getattr(n.func, "id", "") == "print"]
    assert [path.name for path, call in calls if "file" not in (keyword.arg for keyword in call.keywords)] == []


def test_every_package_is_installed():
    (settings := configparser.ConfigParser()).read(ROOT / "setup.cfg")
    found = {".".join(path.parent.relative_to(ROOT).parts) for path in ROOT.glob("karr_foundation/**/__init__.py")}
    assert found <= set(settings["options"]["packages"].split())
