"""Any clone reads the whole output of every attempt, downloads only what it asks for, and hears what is missing."""

import json
import re

import pytest

from karr_foundation import Jobs, KarrError
from tests.support.boards import BOARD, make_board
from tests.support.command_line import call, call_json, run_in_shell
from tests.support.fleet import HUB, finish, shell, until_exists, wait_for
from tests.support.library import tick
from tests.support.own_jobs import NAME, add_own_job, web_worker
from tests.support.shared_output import OUTPUT, Meter, full, named, noise, printed, stored_in
from tests.support.web import Site
from tests.support.workers import start_worker


@pytest.fixture
def web(fleet):
    return named(fleet, "web", share_every=0.2)


@pytest.fixture
def laptop(fleet):
    return named(fleet, "laptop")


def numbers(last):
    return "".join(f"{number}\n" for number in range(1, last + 1))


def test_every_attempt_is_read_whichever_machine_ran_it_and_also_from_the_history(fleet, web, laptop, stores):
    db, command = named(fleet, "db"), r'case $KARR_ATTEMPT in 1) seq 9000;; 2) echo little;; *) printf "\377";; esac'
    chain = web.plan(full("x", command), name="job")
    for machine in (web, db, web):
        tick(machine)
        call(laptop, "retry", "x", "--name", "job")
    web.plan(shell("other"), name="job")
    expected = [numbers(9000).encode(), b"little\n", b"\xff"]
    assert [printed(laptop, "x", "--chain", chain, "--attempt", n) for n in (1, 2, 3)] == expected
    assert [stores(laptop, name="job").output("x", chain=chain, attempt=n) for n in (1, 2, 3)] == expected
    found = call_json(laptop, "output", "x", "--chain", chain, "--attempt", 2)
    assert (found["attempt"], found["output"], found["complete"]) == (2, "little\n", True)
    assert fleet.remote.refs(OUTPUT + "db/") == {}


def test_attempts_past_the_room_in_a_step_get_a_log_however_little_they_print(web, laptop):
    web.run("run", "-", stdin=json.dumps([full("x", "echo $KARR_ATTEMPT; seq 1700; false", retries=5)]), code=3)
    assert [call(laptop, "output", "x", "--attempt", n).stdout for n in range(1, 7)] == [
        f"{n}\n{numbers(1700)}" for n in range(1, 7)
    ]
    assert ["log" in one for one in laptop.steps()["x"]["past_attempts"]] == [False] * 4 + [True]


def test_the_config_decides_only_for_steps_that_do_not_say_and_stays_out_of_the_plan(fleet, laptop):
    web = named(fleet, "web", share_output="full")
    laptop.plan(shell("open", "seq 9000"), *(shell(str(how), "seq 8000", share_output=how) for how in (True, False)))
    tick(web)
    assert call(laptop, "output", "open").stdout == numbers(9000)
    assert "shares only the end" in call(laptop, "output", "True").stderr
    assert printed(laptop, "False", code=1) == b""
    assert "share_output" not in laptop.steps()["open"] and call_json(laptop, "status")["format"] == 1
    assert numbers(8000).encode() not in stored_in(web).replace(numbers(9000).encode(), b"")


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("share_output", "all", "must be true, false or full"),
        ("keep_output", 200, "such as 500KiB"),
        ("keep_output", "lots", "such as 500KiB"),
        ("share_every", 0, "at least 0.1"),
    ],
)
def test_a_bad_setting_is_named_with_its_line(solo, key, value, cause):
    path = solo.configure(**{key: value})
    said = call(solo, "status", code=1).stderr
    assert f"{path}:1" in said and key in said and cause in said


@pytest.mark.parametrize("protocol", [0, 2])
def test_nobody_downloads_a_log_unasked_and_a_reader_gets_little_else(fleet, web, laptop, protocol):
    logs = [noise(fleet, seed, 200_000) for seed in range(6)]
    web.plan(*(full(f"s{seed}", command) for seed, (_, command) in enumerate(logs)))
    tick(web)
    laptop.git("config", "protocol.version", protocol)
    assert ("allowAnySHA1InWant" in call(laptop, "doctor").stdout) == (protocol == 0)
    fleet.remote.git("config", "uploadpack.allowAnySHA1InWant", "true")
    assert "allowAnySHA1InWant" not in call(laptop, "doctor").stdout
    tick(laptop)
    for command in (["status"], ["health"], ["show", "s3"], ["sync"], ["prune"], ["runs"]):
        call(laptop, *command)
    assert not any(content[:99] in stored_in(laptop) for content, _ in logs)
    meter = Meter(laptop)
    assert printed(laptop, "s3") == logs[3][0] and 200_000 < meter.downloaded() < 240_000
    assert printed(laptop, "s3", "--no-sync") == logs[3][0]
    call(laptop, "prune")
    assert logs[3][0][:99] not in stored_in(laptop)


def test_without_fetching_by_id_one_volume_is_downloaded_and_then_only_what_is_new(fleet, web, laptop):
    laptop.git("config", "protocol.version", 0)
    meter = Meter(laptop)
    for seed in range(3):
        content, command = noise(fleet, seed, 200_000)
        web.plan(full("x", command))
        tick(web)
        before = meter.downloaded()
        assert printed(laptop, "x") == content and meter.downloaded() - before < 280_000


def test_tail_gives_the_last_lines_and_downloads_the_log_only_if_the_step_has_too_few(web, laptop):
    web.plan(full("x", "seq 9000"))
    tick(web)
    for reader in (web, laptop):
        assert [call(reader, "output", "x", "--tail", n).stdout for n in (0, 2)] == ["", "8999\n9000\n"]
    assert b"\n5000\n" not in stored_in(laptop)
    assert call(laptop, "output", "x", "--tail", 8998).stdout == numbers(9000)[4:]
    assert call(laptop, "output", "x", "--tail", 99999).stdout == numbers(9000)
    assert "whole number" in call(laptop, "output", "x", "--tail", "few", code=2).stderr


@pytest.mark.parametrize("protocol", [0, 2])
def test_follow_shows_output_as_it_comes_through_a_retry_and_each_byte_once(fleet, web, laptop, protocol):
    laptop.git("config", "protocol.version", protocol)
    gates = [until_exists(fleet.root / f"go-{number}") for number in (1, 2)]
    web.plan(full("x", f"echo one; {gates[0]}; echo two; {gates[1]}; seq 9000; [ $KARR_ATTEMPT = 2 ]", retries=1))
    following, ticking = laptop.start("output", "x", "--follow"), web.start("chain")
    assert following.stdout.readline() == "one\n"
    (fleet.root / "go-1").touch()
    assert following.stdout.readline() == "two\n"
    so_far = call(laptop, "output", "x", "--tail", 1)
    assert so_far.stdout == "two\n" and "still runs on web" in so_far.stderr
    (fleet.root / "go-2").touch()
    finish(ticking)
    tick(web)
    rest = finish(following)
    assert (rest.stdout, rest.stderr) == (f"{numbers(9000)}one\ntwo\n{numbers(9000)}", "")
    assert OUTPUT + "web/live" not in fleet.remote.refs(OUTPUT)


def test_the_live_output_of_a_flood_has_its_start_and_its_end(fleet, web, laptop):
    web.plan(full("x", f"seq 7000000; {until_exists(fleet.root / 'go')}"))
    ticking = web.start("chain")
    shown = wait_for(lambda: (out := call(laptop, "output", "x", code=None).stdout).endswith("\n7000000\n") and out)
    # How many gaps there are depends on when the uploads fell.
    head, *_, size, at, tail = re.split(r"\n?\[karr-chain: (\d+) bytes .* here, after the first (\d+)\]\n", shown)
    whole = numbers(7000000)
    assert whole.startswith(head) and len(head) >= 2**20 - 1
    assert tail == whole[int(at) + int(size) :] and 15 * 2**20 <= len(tail) <= 30 * 2**20
    (fleet.root / "go").touch()
    finish(ticking)
    assert printed(laptop, "x") == printed(web, "x") and not call_json(laptop, "output", "x")["complete"]


def test_output_that_was_not_shared_comes_with_a_command_that_fetches_it(fleet, web, laptop, capfd):
    laptop.plan(shell("x", "seq 9000", runs_on="web"), name="night")
    tick(web)
    said = call(laptop, "output", "x", "--name", "night", code=1).stderr
    assert "`share_output: full`" in said and "ssh -- " in said
    start_worker(web, poll=0.2)
    said = call(laptop, "output", "x", "--name", "night", code=1).stderr
    run_in_shell(laptop, said[said.index("git karr-chain") :])
    assert capfd.readouterr().out.split() == ["web:", "done", *numbers(9000).split()]
    assert call(laptop, "output", "on-web", "--name", "exec").stdout == numbers(9000)


def test_exec_shares_everything_only_if_asked_and_takes_no_value_for_its_command(fleet, web, laptop):
    start_worker(web, poll=0.2)
    assert "[karr-chain: the first" in laptop.run("exec", "--on", "web", "seq 9000").stdout
    assert fleet.remote.refs(OUTPUT) == {}
    for flag in (["--share-output"], ["--share-output", "full"], ["--share-output=full"]):
        ran = laptop.run("exec", "--on", "web", "--json", *flag, "--", "seq", 9000)
        assert json.loads(ran.stdout)[0]["output"] == numbers(9000)
    assert "takes no value" in call(laptop, "exec", "--on", "web", "--share-output", "true", "--", "ls", code=2).stderr


def test_the_latest_exec_is_the_one_that_still_runs(fleet, web, laptop):
    start_worker(web, poll=0.2, share_every=0.2)
    laptop.run("exec", "--on", "web", "echo first")
    second = laptop.start("exec", "--on", "web", "--share-output", f"echo second; {until_exists(fleet.root / 'go')}")
    wait_for(lambda: fleet.remote.refs(HUB + "chains/"))
    following = laptop.start("output", "on-web", "--name", "exec", "--follow")
    assert following.stdout.readline() == "second\n"
    (fleet.root / "go").touch()
    finish(second)
    assert finish(following).stdout == ""


def test_an_agents_transcript_is_read_apart_from_its_check(web, laptop):
    agent = f"seq 9000; {BOARD} handoff 1 >/dev/null"
    make_board(web).run("drain", ".", "--share-output", "--verify", "echo checked", "--command", agent)
    (step,) = (
        step["id"] for step in call_json(laptop, "status", "--name", "drain")["steps"] if step["kind"] == "ticket"
    )
    check = call(laptop, "output", step, "--name", "drain")
    assert check.stdout == "checked\n" and "--agent" in check.stderr
    for follow in ([], ["--follow"]):
        assert call(laptop, "output", step, "--name", "drain", "--agent", *follow).stdout == numbers(9000)


def test_a_job_that_each_machine_runs_is_followed_and_read_from_elsewhere(fleet, web, laptop):
    web_worker(web, share_every=0.2)
    add_own_job(laptop, command=f"echo begun; {until_exists(fleet.root / 'go')}; seq 9000", share_output="full")
    call(laptop, "job", "start", NAME)
    wait_for(lambda: call(laptop, "output", "run", "--name", NAME, code=None).stdout == "begun\n")
    following = laptop.start("output", "run", "--name", NAME, "--on", "web", "--follow")
    assert following.stdout.readline() == "begun\n"
    (fleet.root / "go").touch()
    assert finish(following).stdout == numbers(9000)
    jobs = Jobs(laptop.path)
    with jobs.git:
        assert jobs.output(NAME, "run", on="web").decode() == "begun\n" + numbers(9000)
        with pytest.raises(KarrError, match="no output of attempt 2"):
            jobs.output(NAME, "run", on="web", attempt=2)
    call(laptop, "clear", "--name", NAME, "--forget")
    wait_for(lambda: not fleet.remote.refs(OUTPUT))


def test_the_web_page_links_to_the_whole_log_and_gives_it_as_text(web, laptop):
    web.plan(full("x", r"printf '<b>\377\n'; seq 9000"), shell("private", "echo mine"))
    tick(web)
    call(laptop, "sync")
    site = Site(laptop)
    link, download = (a["href"] for a in site.showing("/chains/_default/steps/x", "9,001").all("a") if "type" in a)
    assert site.client.get(download).data == b"<b>\xff\n" + numbers(9000).encode()
    response = site.client.get(link)
    assert (response.text, response.mimetype) == ("<b>\ufffd\n" + numbers(9000), "text/plain")
    assert response.headers["X-Content-Type-Options"] == "nosniff"
    assert site.showing("/chains/_default/steps/private", "share_output: full")
    site.get("/chains/_default/steps/private/log", 404)
    site.close()


def test_without_a_remote_nothing_is_queued_or_stored(solo):
    solo.plan(full("x", "seq 9000"))
    tick(solo)
    assert call(solo, "output", "x").stdout == numbers(9000)
    assert not (solo.path / ".git/karr-chain/shared-output").exists() and "log_at" not in solo.read(
        HUB + "chain/step/x"
    )
