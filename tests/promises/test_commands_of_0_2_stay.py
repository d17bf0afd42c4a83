"""Scripts that use what release 0.2 added to the command line get the same exit codes, and all of the same JSON."""

import contextlib
import json
import signal

from tests.promises.running_workers import wait_while_alive, working
from tests.promises.schedules import DAY, daily_ten_minutes_ago
from tests.promises.script_agent import AGENT
from tests.promises.sessions import commands_without_json, json_lines, play, write_documents
from tests.support.clocks import shift_clocks
from tests.support.compatibility import losses, run_program
from tests.support.fleet import HUB, Fleet, finish, shell
from tests.support.held_steps import HeldStep

# Each row has the exit code that 0.2 gives, and a row with $ is shell text. The parts are played in this order.
THREE_DAYS_AGO = """
4 list --check --json
0 job add ../nightly.json --dry-run --json
1 job add ../nameless.json --json
0 job add ../nightly.json --json
0 job add ../busy.json
0 job start busy --json
"""
JOBS_AND_HISTORY = """
3 list --check --json
0 job list --json
0 chain --json
1 job start busy --json
0 questions --json
0 answer 1 yes
1 job start nightly -p REGION=mars --json
0 job start nightly --param REGION=us --json
0 pause --name nightly --json
0 job show nightly --json
0 resume --name nightly --json
0 chain --json
0 history --json
0 history --name nightly --limit 1 --json
1 job show absent --json
0 job remove busy --json
1 job remove busy --json
0 list --check --json
"""
CHAINS = """
1 plan ../release.json --json
0 plan ../release.json -p VERSION=1.10 --dry-run --json
4 run ../release.json -p VERSION=1.10 --json
0 status --name release --all --json
0 export --name release --keep-done --json
0 plan --amend ../amended.json --dry-run --json
1 plan --amend ../amended.json -p VERSION=2 --json
0 plan --amend ../amended.json --json
0 chain --name release --json
0 log --name release --json
0 clear --name release --json
0 status --name release --chain 2 --json
0 show copy --name release --chain 2 --json
0 output build --name release --chain 2 --json
0 graph --name release --chain 2 --json
0 export --name release --chain 2 --json
1 status --name release --chain 1999 --json
0 history --name release --json
0 clear --name release --forget --json
4 run ../owing.json --json
0 clear --name owing --json
0 run ../plain.json --json
0 prune --json
"""
AGENTS = """
$ git commit -q --allow-empty -m First
0 board init --name Work
0 drain . --json
0 board add First --status todo
0 drain . --status todo --dry-run --json
0 drain . --worktree --verify 'test -s card1' --fix-rounds 1 --max-parallel 1 --max-failures 0 --cost-usd 5 --json
0 retry card-solo-1 --name drain --note 'Once more' --json
0 clear --name drain
0 board move 1 archived
0 board add Second --status todo
0 board add Third --status todo
3 drain . --agent-runs 1 --json
0 ask Which? --options this,that
0 sweep --status --json
$ karr-foundation --status --json >../under-perls-name.json
0 sweep --dry-run --json
0 sweep --json
0 report --since 2h --json
0 board add Fourth --status todo
4 drain . --name failing --command 'echo connection refused; exit 1' --json
0 clear --name failing
"""
BESIDE_A_BUSY_WORKER = """
0 work --json
0 pool list --json
1 pool free db --json
0 machine pause web1 --for 1h --json
0 machine list --json
0 machine resume web1 --json
0 pool free db --force --json
"""
BESIDE_AN_IDLE_WORKER = """
0 exec --on web --start-within 1h --timeout 1h --json -- echo hello
3 exec --on web --start-within 1h --json 'exit 7'
1 exec --on moon --json true
2 exec true
0 job start nightly --wait --json
"""
WITH_A_FAST_CLOCK = """
0 chain --name nightly
"""
UPKEEP = f"""
$ git update-ref {HUB}jobs/broken {HUB}machines/web1
0 work --for 0 --json
0 chain
0 job show nightly --json
0 job remove broken --json
0 machine forget retired --json
1 machine forget retired --json
1 pool free absent --json
0 completion bash --json
2 completion fish
$ git-karr-chain --complete job sta | grep -qx start
2 web --port 70000
0 doctor --systemd --json
0 plan ../plain.json
$ git init -q --bare ../remote.git; git remote add origin ../remote.git
0 sync --json
$ git -C ../remote.git for-each-ref --format='update %(refname) %(objectname)' >../backup
0 chain --name plain
$ git -C ../remote.git update-ref --stdin <../backup
1 sync --json
0 sync --restore --json
0 status --name plain --check --json
$ git -C ../remote.git update-ref --stdin <../backup
2 sync --restore --accept-remote
0 sync --accept-remote --json
4 status --name plain --check --json
"""


def documents(schedule, held):
    """Return the chain documents that the session uses, by the names of their files."""
    build = {
        "id": "build",
        "script": 'echo "v=$VERSION" | tee -a "$KARR_OUTPUT"',
        "env": {"DEST": {"expand": "~/out"}, "PASSWORD": {"secret": "db"}},
        "pool": {"name": "builds", "size": 2},
        "share_output": True,
    }
    steps = [
        build,
        {"id": "passed-over", "command": "true", "if": "VERSION == 0"},
        {"id": "copy", "needs": "build", "for_each": ["oslo", "lima"], "max_parallel": 1, "command": "true"},
        {"id": "approve", "needs": "copy", "ask": "Ship it?"},
    ]
    release = {"name": "release", "keep": 5, "params": {"VERSION": {"pattern": "[0-9.]+"}}, "defaults": {"timeout": 60}}
    regions = {"REGION": {"default": "eu", "choices": ["eu", "us"]}}
    undo = shell("undo", needs=["do", "elsewhere"], when="always")
    return {
        "nightly": {"name": "nightly", "schedule": schedule, "params": regions, "steps": [shell("count")]},
        "busy": {"name": "busy", "schedule": schedule, "steps": [{"id": "approve", "ask": "Go on?"}]},
        "nameless": [shell("only")],
        "release": release | {"steps": steps},
        "amended": release | {"steps": [*steps[:-1], shell("optional", "echo sorry; exit 7", may_fail=True)]},
        "owing": {"name": "owing", "steps": [shell("do"), shell("elsewhere", runs_on="moon"), undo]},
        "plain": {"name": "plain", "steps": [shell("only")]},
        "pooled": {"name": "pooled", "steps": [held.step("holder", pool="db")]},
    }


def address_of_the_web_page(machine):
    """Start the server on a free port of the loopback address, stop it again, and return the JSON that it printed."""
    path = machine.fleet.root / "web.out"
    with path.open("w") as printed:
        server = machine.start("web", "--port", 0, "--read-only", "--json", stdout=printed)
    wait_while_alive(server, lambda: path.read_text().rstrip().endswith("}"))
    server.terminate()
    finish(server, 128 + signal.SIGTERM)
    return json.loads(path.read_text())


def json_of_the_session(root, schedule, release=None):
    """Play the session in a new repository, under a release or the current code. Returns all JSON that came of it."""
    root.mkdir()
    with contextlib.closing(Fleet(root)) as fleet:
        solo, held, found = fleet.solo(), HeldStep(fleet), {}
        machine = release.on(solo) if release else solo
        write_documents(machine, documents(schedule, held))
        settings = {
            **{"hub": str(solo.path), "dirs": [str(solo.path)], "concurrent": 1, "lease": "1h"},
            **{"notify": "cat >>../notified", "secrets": {"db": {"command": "echo not-to-be-shown"}}},
            **{"agents": {"coder": {"command": AGENT}}, "default_agent": "coder"},
        }

        shift_clocks(machine, wall=-3 * DAY)
        machine.configure(machine="retired", **settings)
        with working(machine, "retired", hub=solo):
            pass
        machine.configure(machine="web1", labels=["web"], **settings)
        found["earlier"] = play(machine, THREE_DAYS_AGO)

        shift_clocks(machine)
        found["alone"] = play(machine, JOBS_AND_HISTORY + CHAINS + AGENTS + "0 plan ../pooled.json")
        with working(machine, "web1", "--json", hub=solo) as worker:
            wait_while_alive(worker, held.pid_file.exists)
            found["busy"] = play(machine, BESIDE_A_BUSY_WORKER)
            held.release()
            found["idle"] = play(machine, BESIDE_AN_IDLE_WORKER)
        # What else the worker prints depends on when it happens to look.
        found["work"] = [event for event in json_lines(root / "web1.out") if event["step"] in ("holder", "on-web1")]

        shift_clocks(machine, wall=3 * DAY)
        play(machine, WITH_A_FAST_CLOCK)
        shift_clocks(machine, monotonic=3600)  # A machine is called silent only after it has been seen so for a while.
        found["upkeep"] = play(machine, UPKEEP)
        found["web"] = address_of_the_web_page(machine)

    found["karr-foundation"] = json.loads((root / "under-perls-name.json").read_text())
    found["notify"] = json_lines(root / "notified")
    return found


def test_one_session_gives_the_same_exit_codes_and_all_of_the_same_json(released, released_0_2, tmp_path):
    schedule, root = daily_ten_minutes_ago(), tmp_path / "session"
    old = json_of_the_session(root, schedule, released_0_2)

    # The session is worth only as much as it covers. That of 0.1 has the commands which that release already had.
    before, commands = (run_program(each.python, "list_commands.py")["commands"] for each in (released, released_0_2))
    changed = [name for name, command in commands.items() if command != before.get(name)]
    rows = THREE_DAYS_AGO + JOBS_AND_HISTORY + CHAINS + AGENTS + BESIDE_A_BUSY_WORKER + BESIDE_AN_IDLE_WORKER + UPKEEP
    assert commands_without_json(changed, rows) == ["web"]
    assert old["web"].keys() == {"url", "port", "token"}
    assert {event["event"] for event in old["work"]} == {"running", "done", "failed"}
    assert {event["event"] for event in old["notify"]} >= {
        *("cleanup_dropped", "agent_failing", "limit_reached", "machine_silent"),
        *("job_missed", "job_skipped", "job_broken", "clock_ahead"),
    }

    root.rename(tmp_path / "old")  # Both play in the same place, since a sweep's name comes from its folder.
    # The first card has been archived by then, which 0.2 did not notice.
    corrected = ".alone.report --since 2h --json[0].verdict: 'unfinished' became 'done'"
    assert losses(old, json_of_the_session(root, schedule)) == [corrected]
