"""Commands that behave badly: they linger, flood, die or print garbage."""

import json
import os
import signal

from tests.support.fleet import alive, finish, shell, until_exists, wait_for


def log_of(machine, step):
    (path,) = (machine.path / ".git/karr-chain/output").glob(f"*/{step}.1.log")
    return path


def test_a_timeout_ends_the_whole_group_however_it_resists(fleet, solo):
    stubborn, warned = fleet.root / "stubborn", fleet.root / "warned"
    resists = f"""sh -c 'trap "" TERM; echo $$ >{stubborn}; sleep 120' & trap 'touch {warned}' TERM; wait"""
    solo.plan(
        shell("resists", resists, timeout=2),
        shell("mute", "exec >&- 2>&-; sleep 120", timeout=1),
        shell("frozen", "kill -STOP $$", timeout=1),
        shell("polite", "trap 'exit 0' TERM; sleep 120 & wait", timeout=1),
    )
    solo.tick("--jobs", 4)
    for step in solo.steps().values():
        assert (step["state"], step["result"]["exit"]) == ("failed", 143)
        assert "timed out" in step["result"]["detail"]
    assert warned.exists(), "TERM comes first"
    assert not alive(int(stubborn.read_text()))


def test_a_service_outlives_its_step_and_holds_no_lock(fleet, a):
    pid, go, spoke = (fleet.root / name for name in ("pid", "go", "spoke"))
    (a.path / "place").mkdir()
    (a.path / "place/.karr").write_text("max_runtime: 100\n")
    service = f"({until_exists(go)}; echo still here && touch {spoke}; exec sleep 120) & echo $! >{pid}"
    a.plan(shell("serve", service, repo="./place", rerun_if_lost=True))
    a.tick()  # Returns only once nothing holds the tick's own output open.
    try:
        assert a.states() == {"serve": "done"}
        a.plan(shell("next", repo="./place"))
        a.tick()
        assert a.states() == {"next": "done"}
        go.touch()
        wait_for(spoke.exists)
        assert alive(int(pid.read_text()))
    finally:
        os.killpg(os.getpgid(int(pid.read_text())), signal.SIGKILL)


def test_only_the_exit_status_decides(solo):
    solo.plan(
        shell("killed", "kill -KILL $$"),
        shell("group", "kill -TERM 0"),
        shell("piped", "kill -PIPE $$"),
        shell("reads", 'test -z "$(cat)"'),
        shell("garbage", r"printf 'a\377\000b\342\202'", share_output=True),
    )
    plain = {"LANG": "C", "LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    tick = solo.start("chain", "--json", "--verbose", env=plain)
    tick.stdin.write("not for the step\n")
    tick.stdin.flush()
    wait_for(lambda: tick.poll() is not None)  # Its input is still open.
    assert json.loads(finish(tick).stdout)["chains"][0]["counts"]["done"] == 2
    steps = {step["id"]: step for step in solo.json("status", env=plain)["steps"]}
    exits = {id: step["result"]["exit"] for id, step in solo.steps().items()}
    assert exits == {"killed": 137, "group": 143, "piped": 141, "reads": 0, "garbage": 0}
    assert {id for id, step in steps.items() if step["state"] == "done"} == {"reads", "garbage"}
    assert solo.steps()["garbage"]["result"]["output"] == "a\ufffd\0b\ufffd"
    assert log_of(solo, "garbage").read_bytes() == b"a\xff\0b\xe2\x82"


def test_a_flood_of_output_is_capped_in_memory_and_on_disk(fleet, solo):
    size, memory = 100_000_000, f"ps -o rss= -p $PPID >>{fleet.trace}"
    flood = f"{memory}; head -c {size} /dev/zero; printf END; {memory}"
    solo.plan(shell("x", flood, share_output=True))
    solo.tick()
    before, after = map(int, fleet.ran())
    assert after - before < 30_000, "kilobytes"
    head, notice, tail = log_of(solo, "x").read_bytes().split(b"\n")
    assert (len(head), len(tail)) == (2**20, 15 * 2**20) and tail.endswith(b"\0END")
    assert f" {size + 3 - 2**24} bytes of output are left out here" in notice.decode()
    left_out = f"[karr-chain: the first {size - 8189} bytes of output are left out]\n"
    assert solo.steps()["x"]["result"]["output"] == left_out + "\0" * 8189 + "END"


def test_answers_and_outputs_arrive_as_text(fleet, solo):
    mark = fleet.root / "mark"
    text = f"`touch {mark}` $(touch {mark}) '\"; $HOME \\n *"
    ask = 'git-karr-chain ask "$TEXT" --step gate && git-karr-chain answer 1 "$TEXT"'
    solo.plan(
        shell("give", f'printf "v=%s\\n" "$TEXT" >"$KARR_OUTPUT"; {ask}', env={"TEXT": text}),
        {"id": "gate", "kind": "question", "needs": ["give"]},
        shell("take", 'printf "%s\\n" "$KARR_IN_GIVE_V" "$KARR_IN_GATE_ANSWER"', needs=["give", "gate"]),
    )
    solo.tick()
    assert log_of(solo, "take").read_text().splitlines() == [text, text]
    assert not mark.exists()
