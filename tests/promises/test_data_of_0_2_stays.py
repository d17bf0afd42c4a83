"""The current code reads all that release 0.2 added to a hub, and finishes its work on machines with `trust`."""

import sys
from collections import Counter

import pytest

from tests.promises.running_workers import working
from tests.promises.schedules import DAY, daily_ten_minutes_ago
from tests.promises.script_agent import AGENT
from tests.promises.sessions import json_lines, play, write_documents
from tests.support.clocks import shift_clocks
from tests.support.compatibility import differences, run_program
from tests.support.fleet import HUB, finish


def read_alike(release, machine, rows):
    """Check that the current code reports all that the release does, value for value. Returns the release's JSON."""
    old = play(release.on(machine), rows)
    assert differences(old, play(machine, rows)) == []
    return old


def test_jobs_their_history_and_folded_chains_are_read_whole_and_go_on(released_0_2, fleet, a, b, trust):
    schedule, inbox = daily_ten_minutes_ago(), fleet.root / "inbox"
    b.configure(trust=trust, concurrent=1, notify=f"cat >>{inbox}")

    def job(name, *more, **header):
        step = {"id": "count", "script": f'echo "{name}-$REGION" | tee -a {fleet.trace}', "share_output": True}
        params = {"REGION": {"default": "eu", "choices": ["eu", "us"]}}
        return {name: {"name": name, "schedule": schedule, "params": params, "steps": [step, *more], **header}}

    approval = {"id": "approve", "needs": "count", "ask": "Send it?"}
    jobs = job("nightly", approval, keep=3) | job("held") | job("late", catch_up=1) | job("due")
    write_documents(a, jobs)
    shift_clocks(a, wall=-3 * DAY)
    adding = "".join(f"0 job add ../{name}.json --sign\n" for name in jobs)
    play(released_0_2.on(a), adding + "0 pause --name held")
    shift_clocks(a)
    play(
        released_0_2.on(b),
        """
        0 chain --name late
        0 chain --name nightly
        0 answer 1 yes --note Fine
        0 chain --name nightly
        0 job start nightly -p REGION=us
        0 chain --name nightly
        0 answer 2 yes
        0 chain --name nightly
        """,
    )
    assert "folded" in fleet.remote.document(HUB + "chains/nightly/meta")
    oldest = released_0_2.on(b).json("history", "--name", "nightly")[-1]["chain"]

    old = read_alike(
        released_0_2,
        b,
        f"""
        0 job list --json
        3 list --check --json
        0 history --json
        0 status --name nightly --json
        0 status --name nightly --chain {oldest} --json
        0 output count --name nightly --chain {oldest} --json
        0 export --name nightly --chain {oldest} --json
        0 questions --all --json
        """,
    )
    assert [
        (job["name"], job["signed"], bool(job["paused"]), sum(passed["times"] for passed in job["passed_over"]))
        for job in old["job list --json"]
    ] == [("due", True, False, 0), ("held", True, True, 0), ("late", True, False, 3), ("nightly", True, False, 2)]
    assert [row["trigger"] for row in old["history --json"]] == ["manual", "schedule"]
    pythons = released_0_2.python, sys.executable
    past, read_now = (run_program(python, "read_past_chains.py", "nightly", cwd=b.path) for python in pythons)
    assert [[question["answer"] for question in chain["questions"]] for chain in past] == [["yes"], ["yes"]]
    assert differences(past, read_now) == []

    # Only the job that is still due starts by itself. A retry unfolds the last chain of another.
    told = len(json_lines(inbox))
    play(b, "0 chain")
    assert fleet.ran() == ["nightly-eu", "nightly-us", "due-eu"]
    assert {event["name"] for event in json_lines(inbox)[told:]} == {"due"}
    new = play(
        b,
        """
        0 retry count --name nightly
        0 resume --name held
        0 job start held
        0 chain
        0 job start nightly
        0 history --name nightly --json
        """,
    )
    assert Counter(fleet.ran()) == {"nightly-eu": 1, "nightly-us": 2, "due-eu": 1, "held-eu": 1}
    _, _, first = new["history --name nightly --json"]
    assert differences(old["history --json"][1], first) == []


def test_fan_outs_a_pool_and_a_machines_pause_are_read_whole_and_go_on(released_0_2, fleet, a, b, trust, held):
    old_a, old_b = released_0_2.on(a), released_0_2.on(b)
    for machine in (old_a, old_b):
        name = machine.path.name
        machine.configure(machine=name, labels=["web"], trust=trust, concurrent=1, lease="1h")
        with working(machine, name):
            pass
    note = f'echo "$KARR_STEP" >>{fleet.trace}'
    hold = f'[ "$KARR_ITEM" != q ] || {{ {held.step("holding")["command"]}; }}'
    item = [
        {"id": "send", "command": f'{note}; echo "to=$KARR_ITEM" >>"$KARR_OUTPUT"'},
        {
            "id": "check",
            "needs": "send",
            "pool": "db",
            "script": f'{note}; [ "$KARR_IN_SEND_TO" = $KARR_ITEM ]\n{hold}',
        },
    ]
    copy = {"id": "copy", "for_each": list("pqrs"), "max_parallel": 2, "steps": item}
    total = fleet.traced("total", '[ "$KARR_IN_COPY_DONE" = 4 ]', needs="copy")
    patch = {"id": "on", "for_each": {"machines": "web"}, "command": note}
    write_documents(a, {"copy": {"name": "copy", "steps": [copy, total]}, "patch": {"name": "patch", "steps": [patch]}})
    play(old_b, "0 job add ../patch.json --sign\n0 job start patch\n0 chain\n0 plan ../copy.json --sign")
    old_tick = held.start(old_a, "--name", "copy")
    old_b.run("machine", "pause", "a")

    old = read_alike(
        released_0_2,
        b,
        """
        0 machine list --json
        0 pool list --json
        0 status --name copy --all --json
        0 status --name patch --all --json
        0 export --name copy --json
        """,
    )
    assert [(each["name"], each["state"]) for each in old["machine list --json"]] == [("a", "paused"), ("b", "alive")]
    assert [holder["step"] for holder in old["pool list --json"][0]["holders"]] == ["copy-q-check"]

    # The pool holds back the check of r, and the window all of s. Then the pause holds back all work on a.
    half = ["on-b", "copy-p-send", "copy-p-check", "copy-q-send", "copy-q-check", "holding", "copy-r-send"]
    b.tick()
    assert Counter(fleet.ran()) == Counter(half)
    held.release()
    finish(old_tick)
    a.tick()
    assert Counter(fleet.ran()) == Counter(half)

    play(b, "0 chain\n0 machine resume a")
    new = play(a, "0 chain\n0 list --check\n0 pool list --json")
    assert Counter(fleet.ran()) == Counter([*half, "copy-r-check", "copy-s-send", "copy-s-check", "total", "on-a"])
    assert [pool["holders"] for pool in new["pool list --json"]] == [[]]


def test_signed_chains_of_both_formats_and_an_amended_one_are_read_whole_and_go_on(released_0_2, fleet, a, b, trust):
    def chain(name, *more, **header):
        steps = [fleet.traced(f"{name}-first", 'echo v=010 >>"$KARR_OUTPUT"'), *more]
        return {"name": name, "steps": steps, **header}

    def second(name, check=":", **fields):
        command = f'[ "$KARR_IN_{name.upper()}_FIRST_V" = 010 ] && {check}'
        return fleet.traced(f"{name}-second", command, needs=f"{name}-first", runs_on="upgraded", **fields)

    env = {"DEST": {"expand": "out/$VERSION"}, "PASSWORD": {"secret": "db"}}
    rich = second("rich", '[ "$DEST $PASSWORD" = "out/1.10 from-the-config" ]', env=env, **{"if": "VERSION != 0"})
    header = {"params": {"VERSION": None}, "defaults": {"timeout": "5m"}, "deadline": "1d", "note": "Größe", "keep": 3}
    write_documents(
        a,
        {
            "plain": chain("plain", second("plain", **{"x-own": {"k": [1, "é"]}})),
            "rich": chain("rich", rich, {"id": "approve", "needs": "rich-second", "ask": "Ship it?"}, **header),
            "draft": chain("amended", second("amended", "false")),
            "amended": chain("amended", second("amended", start_within="1d")),
        },
    )
    settings = {"trust": trust, "concurrent": 1, "secrets": {"db": {"command": "echo from-the-config"}}}
    b.configure(**settings)
    play(
        released_0_2.on(b),
        """
        0 plan ../plain.json --sign
        0 plan ../rich.json --sign -p VERSION=1.10
        0 plan ../draft.json --sign
        0 chain
        0 plan --amend ../amended.json --sign
        """,
    )
    names = ("plain", "rich", "amended")
    old = read_alike(released_0_2, b, "".join(f"0 status --name {name} --json\n" for name in names))
    assert [(status["format"], status["counts"]["done"]) for status in old.values()] == [(1, 1), (2, 1), (2, 1)]

    b.configure(**settings, labels=["upgraded"])
    assert b.tick().stderr == ""
    play(b, "0 answer 1 yes\n0 chain\n0 list --check")
    assert Counter(fleet.ran()) == {f"{name}-{step}": 1 for name in names for step in ("first", "second")}


def test_agents_runs_are_read_whole_and_their_branch_and_cost_still_count(released_0_2, fleet, a, b, trust):
    agent = f'echo "card$KARR_TASK" >>{fleet.trace}\n{AGENT}'
    settings = {"trust": trust, "concurrent": 1, "agents": {"coder": {"command": agent}}, "default_agent": "coder"}
    a.configure(**settings, machine="old")
    b.configure(**settings, machine="new")

    def card(number, machine, **fields):
        return {"id": f"card{number}", "repo": ".", "ticket": number, "worktree": True, "runs_on": machine, **fields}

    # Each run costs 0.25, so the third card is worked only if the first run's cost is forgotten.
    steps = [
        card(1, "old", verify="test -s card1"),
        card(2, "new", needs="card1", verify="test -s card1 && test -s card2"),
        card(3, "new", needs="card2"),
    ]
    write_documents(a, {"night": {"name": "night", "limits": {"cost_usd": 0.5}, "steps": steps}})
    play(
        released_0_2.on(a),
        """
        $ git commit -q --allow-empty -m First; git push -q origin main
        0 board init
        0 board add One --status todo
        0 board add Two --status todo
        0 board add Three --status todo
        4 run ../night.json --sign
        """,
    )
    b.git("pull", "--quiet", "origin", "main")
    old = read_alike(released_0_2, b, "0 report --json\n0 status --name night --json\n0 board show 1 --json")
    [first] = old["report --json"]
    commit = fleet.remote.git("rev-parse", "karr/card-1").strip()
    assert (first["cost_usd"], first["turns"], first["branch"], first["commits"]) == (0.25, 3, "karr/card-1", [commit])

    new = play(b, "0 chain\n0 report --json")["report --json"]
    assert fleet.ran() == ["card1", "card2"]
    assert fleet.remote.states("night") == {"card1": "done", "card2": "done", "card3": "failed"}
    assert fleet.remote.git("rev-parse", "karr/card-2^").strip() == commit
    assert differences(first, next(each for each in new if each["card"] == "1")) == []


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"more": 1, "reason": "Worded anew", "seconds": 2}, []),
        ({"attempts": 2}, [".attempts: 1 became 2"]),
        ({"attempts": True}, [".attempts: number became boolean"]),
        ({"reason": None}, [".reason: string became null"]),
        ({"needs": ["a", "b"]}, [".needs: ['a'] became ['a', 'b']"]),
        ({"result": {}}, [".result.seconds is gone"]),
        ({"result": {"seconds": 2}}, [".result.seconds: 1 became 2"]),
    ],
)
def test_the_comparison_allows_new_keys_new_wording_and_the_passing_of_time(change, expected):
    old = {"state": "running", "seconds": 1, "attempts": 1, "reason": "Why", "needs": ["a"], "result": {"seconds": 1}}
    assert differences(old, old | change) == expected
