"""The same graphs for Luigi's local scheduler, Snakemake and make."""

import json
from pathlib import Path

from bench import Graph, command, require

_BIN = Path(__file__).resolve().with_name(".peers") / "bin"

_LUIGI = """\
import json, subprocess, sys
import luigi

GRAPH = json.load(open("graph.json"))

class Step(luigi.Task):
    name = luigi.Parameter()

    def requires(self):
        return [Step(need) for need in GRAPH[self.name]]

    def output(self):
        return luigi.LocalTarget(self.name + ".done")

    def run(self):
        subprocess.run(["/bin/true"], check=True)
        open(self.name + ".done", "w").close()

built = luigi.build(list(map(Step, sys.argv[2:])), local_scheduler=True, workers=int(sys.argv[1]), log_level="ERROR")
sys.exit(not built)
"""


def versions() -> str:
    script = "from importlib.metadata import version as v; print('Luigi', v('luigi') + ', Snakemake', v('snakemake'))"
    make = command(Path.cwd(), "make", "--version").output.splitlines()[0]
    return f"{command(Path.cwd(), _BIN / 'python', '-c', script).output.strip()}, {make}"


def luigi(folder: Path, graph: Graph, jobs: int) -> float:
    (folder / "graph.json").write_text(json.dumps(graph))
    (folder / "flow.py").write_text(_LUIGI)
    seconds = command(folder, _BIN / "python", "flow.py", jobs, *_goals(graph)).seconds
    require(len(list(folder.glob("*.done"))) == len(graph), "Luigi left steps out")
    return seconds


def snakemake(folder: Path, graph: Graph, jobs: int) -> float:
    rules = [f"rule all:\n    input: {[f'{id}.done' for id in _goals(graph)]}\n"]
    for id, needs in graph.items():
        inputs = [f"{need}.done" for need in needs]
        rules.append(f"rule {id}:\n    input: {inputs}\n    output: touch('{id}.done')\n    shell: '/bin/true'\n")
    (folder / "Snakefile").write_text("\n".join(rules))
    seconds = command(folder, _BIN / "snakemake", "--cores", jobs, "--scheduler", "greedy", "--quiet", "all").seconds
    require(len(list(folder.glob("*.done"))) == len(graph), "Snakemake left steps out")
    return seconds


def make(folder: Path, graph: Graph, jobs: int) -> float:
    rules = [f"{id}: {' '.join(needs)}\n\t/bin/true\n" for id, needs in graph.items()]
    (folder / "Makefile").write_text(f"all: {' '.join(_goals(graph))}\n" + "".join(rules))
    timed = command(folder, "make", f"-j{jobs}")
    require(timed.output.count("/bin/true") == len(graph), "make left steps out")
    return timed.seconds


def _goals(graph: Graph) -> list[str]:
    needed = {need for needs in graph.values() for need in needs}
    return [id for id in graph if id not in needed]
