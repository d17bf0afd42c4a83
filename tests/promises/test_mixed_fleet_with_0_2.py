"""A machine that still has release 0.2, and `trust`, runs and steers what the current code has signed."""

from collections import Counter

from tests.promises.running_workers import working
from tests.promises.schedules import DAY, daily_ten_minutes_ago
from tests.promises.sessions import play, write_documents
from tests.support.clocks import shift_clocks
from tests.support.fleet import HUB


def test_each_release_goes_on_from_claims_that_are_counted_and_raises_no_alarm(release, fleet, a, b):
    old = release.on(b)
    a.plan(fleet.traced("flaky", '[ "$KARR_ATTEMPT" = 6 ]', retries=5))
    counted = []
    for machine in (a, a, old, a, a, old):
        assert machine.tick().stderr == ""
        counted.append(fleet.remote.document(HUB + "chain/step/flaky")["claim"].get("earlier"))
    assert counted == [None, "1", None, "1", "2", None]
    assert (a.tick().stderr, a.states(), len(fleet.ran())) == ("", {"flaky": "done"}, 6)


def test_it_runs_and_steers_chains_of_both_formats_and_an_amended_one(released_0_2, fleet, a, b, trust):
    old = released_0_2.on(b)
    a.configure(machine="new", trust=trust, concurrent=1)
    b.configure(machine="old", trust=trust, concurrent=1)
    build = {"id": "build", "runs_on": "new", "script": f'echo build >>{fleet.trace}; echo v=$VERSION >>"$KARR_OUTPUT"'}
    send = f'echo "$KARR_STEP" >>{fleet.trace}; [ "$KARR_IN_BUILD_V $DEST" = "1.10 out/1.10" ]'
    copy = {"id": "copy", "for_each": ["p", "q"], "max_parallel": 1, "pool": "line", "command": send}
    steps = [
        build,
        {"id": "approve", "needs": "build", "ask": "Ship it?"},
        copy | {"needs": ["build", "approve"], "env": {"DEST": {"expand": "out/$VERSION"}}},
    ]
    header = {"name": "rich", "params": {"VERSION": None}, "deadline": "1d", "note": "Größe"}
    plain = [
        fleet.traced("flaky", '[ "$KARR_ATTEMPT" = 2 ]', runs_on="old", **{"x-own": {"k": [1, "é"]}}),
        fleet.traced("nowhere", runs_on="moon"),
        fleet.traced("last", needs=["flaky", "nowhere"], runs_on="new"),
    ]
    amended = header | {"steps": [*steps, fleet.traced("ship", needs="copy")]}
    write_documents(a, {"plain": plain, "rich": header | {"steps": steps}, "amended": amended})
    play(
        a,
        """
        0 plan ../plain.json --sign
        0 plan ../rich.json --sign -p VERSION=1.10
        0 chain
        0 plan --amend ../amended.json --sign
        """,
    )
    play(old, "0 answer 1 yes\n0 pause --name rich\n0 chain\n0 retry flaky\n0 skip nowhere\n0 resume --name rich")
    assert fleet.ran() == ["build", "flaky"]
    assert old.tick().stderr == ""
    play(a, "0 chain\n0 list --check")
    assert Counter(fleet.ran()) == {"build": 1, "flaky": 2, "copy-p": 1, "copy-q": 1, "ship": 1, "last": 1}


def test_it_starts_runs_and_pauses_a_job_that_fans_out_over_machines(released_0_2, fleet, a, b, trust):
    old = released_0_2.on(b)
    for machine, name in ((a, "new"), (old, "old")):
        machine.configure(machine=name, labels=["web"], trust=trust, concurrent=1)
        with working(machine, name):
            pass
    patch = {"id": "on", "for_each": {"machines": "web"}, "script": f'echo "$KARR_ITEM-$MODE" >>{fleet.trace}'}
    params = {"MODE": {"default": "quick", "choices": ["quick", "full"]}}
    job = {"name": "patch", "schedule": daily_ten_minutes_ago(), "params": params, "steps": [patch]}
    write_documents(a, {"patch": job})
    shift_clocks(a, wall=-DAY)
    a.run("job", "add", "../patch.json", "--sign")
    shift_clocks(a)

    # Release 0.2 expands the job for its scheduled time, and the current code does so for a start by hand.
    assert old.tick().stderr == ""
    play(a, "0 chain\n0 job start patch -p MODE=full")
    old.run("pause", "--name", "patch")
    assert play(a, "0 chain\n0 job show patch --json")["job show patch --json"]["paused"]
    play(old, "0 resume --name patch\n0 chain")
    a.tick()
    assert fleet.ran() == ["old-quick", "new-quick", "old-full", "new-full"]
    history = [(row["trigger"], row["state"]) for row in old.json("history")]
    assert history == [("manual", "done"), ("schedule", "done")]
