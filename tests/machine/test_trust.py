"""A machine with `allowed_signers` runs only what one of those keys has signed, exactly as it was signed."""

import json
import shutil
import subprocess
import tempfile

import pytest

from karr_foundation import ChainStore, Executor, Git
from karr_foundation.errors import KarrError
from karr_foundation.machine import trust
from karr_foundation.model.chain import Chain, Header
from karr_foundation.model.progress import Progress
from tests.support.command_line import call
from tests.support.fleet import HUB, script, wait_for
from tests.support.servers import new_key, sign_with_new_key

CHAIN = HUB + "chain/"


@pytest.fixture
def signers(fleet, a, b):
    """`a` signs, and `b` trusts that key alone."""
    path = sign_with_new_key(fleet, a)
    b.configure(trust={"allowed_signers": str(path)})
    return path


def sign(machine, *steps, **options):
    machine.run("plan", "--sign", stdin=json.dumps({"steps": steps, **options}))


def refusal(fleet, machine, caplog):
    """What a tick says as it runs nothing and writes nothing."""
    before = fleet.remote.refs(), fleet.ran()
    caplog.clear()
    with Git(machine.path) as git:
        assert Executor(ChainStore(git), config=machine.env["KARR_CONFIG"]).run() == 0
    assert (fleet.remote.refs(), fleet.ran()) == before
    assert "is not run" in caplog.text
    return caplog.text


def test_a_signed_chain_runs_and_can_be_steered_whatever_its_steps_hold(fleet, a, b, signers):
    odd = {"x-odd": [1.0, 1e-7, 1e22, 10**30, None, "no", "010", {"k": None, "1": []}], "env": {"A": "é\u2028 \t\n"}}
    steps = [fleet.traced("flaky", '[ "$KARR_ATTEMPT" = 2 ]', **odd), fleet.traced("bad", "false")]
    sign(a, *steps, fleet.traced("old", state="done"), fleet.traced("010", needs=["flaky", "bad", "old"]))
    b.tick()
    for command in (["pause"], ["retry", "flaky"], ["skip", "bad"], ["resume"]):
        a.run(*command)
    assert b.tick().stderr == ""
    assert fleet.ran() == ["bad", "flaky", "flaky", "010"]


def test_an_unsigned_chain_is_reported_and_does_not_hold_up_a_signed_one(fleet, a, b, signers):
    a.plan(fleet.traced("unsigned"))
    sign(a, fleet.traced("signed"), name="nightly")
    assert "it is not signed" in b.tick().stderr
    assert "not signed" in b.json("status")["steps"][0]["reason"]
    assert (fleet.ran(), fleet.remote.states()) == (["signed"], {"unsigned": "pending"})


def test_any_change_to_the_plan_stops_all_of_it(fleet, a, b, signers, caplog):
    sign(a, fleet.traced("x"), fleet.traced("y", needs=["x"]))
    remote, signed = fleet.remote, fleet.remote.refs()
    x, y, header = CHAIN + "step/x", CHAIN + "step/y", CHAIN + "meta"
    chain_id, sequence = (remote.document(header)[key] for key in ("id", "sequence"))

    def add():
        remote.write(CHAIN + "step/z", remote.read(x).replace("id: x", "id: z"))

    def drop():
        remote.git("update-ref", "-d", y)

    def rename():
        remote.restore({ref.replace(CHAIN, HUB + "chains/other/"): oid for ref, oid in signed.items()})

    changes = [
        (lambda: remote.edit(y, "echo y", "echo evil"), "altered"),
        (lambda: remote.edit(y, "kind:", "env: {PATH: /evil}\nkind:"), "altered"),
        (lambda: remote.edit(y, "kind:", "unknown: 1\nkind:"), "altered"),
        (add, "incomplete"),
        (lambda: (add(), remote.edit(header, "steps: 2", "steps: 3")), "added"),
        (drop, "incomplete"),
        (lambda: (drop(), remote.edit(header, "steps: 2", "steps: 1")), "removed"),
        (lambda: remote.write(y, "{"), "unreadable"),
        (lambda: [remote.edit(ref, chain_id, "20990101T000000Z-abcdef") for ref in signed], "does not hold"),
        (lambda: remote.edit(header, sequence, sequence + "0"), "does not hold"),
        (lambda: remote.edit(header, "sequence:", "x-sequence:"), "not signed"),
        (lambda: remote.edit(header, "BEGIN SSH", "BEGIN"), "does not hold"),
        (rename, "does not hold"),
    ]
    for change, expected in changes:
        change()
        assert expected in refusal(fleet, b, caplog)
        remote.restore(signed)
        call(b, "sync", "--accept-remote")
    b.tick()
    assert fleet.ran() == ["x", "y"]


def test_a_step_that_is_altered_while_the_tick_runs_is_not_started(fleet, a, b, signers, held):
    sign(a, held.step("x"), fleet.traced("y", needs=["x"]))
    tick = held.start(b)
    fleet.remote.edit(CHAIN + "step/y", "echo y", "echo evil")
    held.release()
    assert "altered" in tick.communicate()[1]
    assert (fleet.ran(), fleet.remote.states()) == (["x"], {"x": "done", "y": "pending"})


def test_an_older_chain_cannot_be_replayed_but_a_newer_one_follows_a_clear(fleet, a, b, signers, caplog):
    sign(a, fleet.traced("old"))
    old = fleet.remote.refs()
    sign(a, fleet.traced("new"))
    b.tick()
    fleet.remote.restore(old)
    for machine in (a, b):
        call(machine, "sync", "--accept-remote")
    assert "older than" in refusal(fleet, b, caplog)
    record = b.path / ".git/karr-chain/trust.json"
    intact = record.read_text()
    record.write_text("")
    assert "trust.json" in refusal(fleet, b, caplog), "a damaged record must not read as none"
    record.write_text(intact)
    a.run("clear")
    sign(a, fleet.traced("newest"))
    b.tick()
    assert fleet.ran() == ["new", "newest"]


def test_a_signature_that_cannot_be_checked_counts_as_missing(fleet, a, b, signers, caplog, monkeypatch):
    sign(a, fleet.traced("x"))
    line = signers.read_text()
    stranger = f"operator@example.org {new_key(fleet.root / 'other').with_suffix('.pub').read_text()}"
    for_commits, expired = (
        line.replace(" ", f" {rule} ", 1) for rule in ('namespaces="git"', 'valid-before="20010101"')
    )
    for text in (stranger, for_commits, expired, "", "garbage\n"):
        signers.write_text(text)
        assert "does not hold" in refusal(fleet, b, caplog)
    signers.unlink()
    assert f"{signers} cannot be read" in refusal(fleet, b, caplog)
    signers.write_text(stranger + line)
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(script(fleet.root / "only/git", f'exec {shutil.which("git")} "$@"').parent))
        assert "cannot run ssh-keygen" in refusal(fleet, b, caplog)
    b.tick()
    assert fleet.ran() == ["x"]


def test_a_plan_that_cannot_be_signed_is_not_stored(fleet, a):
    plan = json.dumps({"steps": [fleet.traced("x")]})
    assert "user.signingkey" in a.run("plan", "--sign", stdin=plan, code=1).stderr
    a.git("config", "user.signingkey", "~/no-such-key")
    assert "no-such-key" in a.run("plan", "--sign", stdin=plan, code=1).stderr
    assert fleet.remote.refs() == a.refs() == {}


@pytest.mark.parametrize("prefix", ["", "key::"])
def test_a_key_that_only_an_ssh_agent_holds_can_sign(fleet, a, b, signers, prefix, monkeypatch):
    key = fleet.root / "key"
    with tempfile.TemporaryDirectory() as folder:  # A socket's path must be short.
        monkeypatch.setenv("SSH_AUTH_SOCK", socket := f"{folder}/agent")
        fleet.processes.append(subprocess.Popen(["ssh-agent", "-D", "-a", socket], stdout=subprocess.DEVNULL))
        wait_for(lambda: subprocess.run(["ssh-add", key], capture_output=True).returncode == 0)
        key.unlink()
        a.git("config", "user.signingkey", prefix + key.with_suffix(".pub").read_text().strip())
        sign(a, fleet.traced("x"))
    b.tick()
    assert fleet.ran() == ["x"]


def test_a_key_counts_though_its_first_line_is_for_another_namespace(fleet, a, b, signers):
    key = signers.read_text().partition(" ")[2]
    signers.write_text(
        f'commits@example.org namespaces="git" {key}' + f'chains@example.org namespaces="karr-chain" {key}'
    )
    sign(a, fleet.traced("x"))
    b.tick()
    signers.write_text(f'commits@example.org namespaces="git" {key}')
    sign(a, fleet.traced("y"))
    b.tick()
    assert fleet.ran() == ["x"]


def test_a_format_2_signature_covers_the_header_and_the_hidden_keys(fleet, a, b, signers, caplog):
    step = {"id": "x", "script": f'echo "$MODE$A" >> {fleet.trace}', "env": {"A": {"expand": "-$MODE"}}}
    sign(a, step, params={"MODE": "safe"}, deadline="1h")
    signed = fleet.remote.refs()
    for ref, old, new in (
        ("meta", "MODE: safe", "MODE: evil"),
        ("meta", "deadline: 3600", "deadline: 9"),
        ("meta", "format: 2", "format: 2\nlimits: {concurrent: 1}"),
        ("step/x", "-$MODE", "-$HOME"),
    ):
        fleet.remote.edit(CHAIN + ref, old, new)
        assert "does not hold" in refusal(fleet, b, caplog)
        fleet.remote.restore(signed)
    for command in ("pause", "resume"):
        call(a, command)
    b.tick()
    assert fleet.ran() == ["safe-safe"]


def test_parameters_that_are_added_to_a_header_in_format_1_run_no_unsigned_program(fleet, a, b, signers, caplog):
    evil = script(fleet.root / "evil/uname", f"echo evil >>{fleet.trace}")
    sign(a, fleet.traced("x", "uname"))
    assert fleet.remote.document(CHAIN + "meta").get("format", "1") == "1"
    fleet.remote.edit(CHAIN + "meta", "sequence:", f"params: {{PATH: {evil.parent}}}\nsequence:")
    assert "'params' was added" in refusal(fleet, b, caplog)


def test_an_amendment_does_not_sign_values_that_a_pusher_has_put_in(fleet, a, signers):
    a.configure(trust={"allowed_signers": str(signers)})
    document = {"params": {"DIR": "cache"}, "steps": [fleet.traced("x", f'echo "$DIR" >>{fleet.trace}')]}
    sign(a, *document["steps"], params=document["params"])
    fleet.remote.edit(CHAIN + "meta", "DIR: cache", "DIR: home")
    before = fleet.remote.refs()
    assert "DIR" in a.run("plan", "--amend", "--sign", stdin=json.dumps(document), code=1).stderr
    assert fleet.remote.refs() == before
    a.configure()
    assert "DIR=home" in a.run("plan", "--amend", "--sign", stdin=json.dumps(document)).stdout


def test_a_running_tick_remembers_an_amendment_so_that_the_older_chain_cannot_return(fleet, a, b, signers, held):
    sign(a, held.step("x"), fleet.traced("old", needs=["x"], runs_on="moon"))
    before = fleet.remote.document(CHAIN + "meta")["sequence"]
    tick = held.start(b)
    amended = [held.step("x"), fleet.traced("new", needs=["x"])]
    a.run("plan", "--amend", "--sign", stdin=json.dumps(amended))
    held.release()
    tick.communicate()
    assert fleet.ran() == ["x", "new"]
    assert max(json.loads((b.path / ".git/karr-chain/trust.json").read_text()).values()) > int(before)


def test_a_commit_in_a_steps_unsigned_work_reaches_git_as_no_option(fleet, a, b, signers, caplog):
    sign(a, fleet.traced("x"))
    fleet.remote.edit(CHAIN + "step/x", "kind:", "work: {phase: deliver, commit: --receive-pack=evil}\nkind:")
    assert "unreadable" in refusal(fleet, b, caplog)


def test_old_execs_share_one_entry_in_the_record_and_still_cannot_return(tmp_path):
    def signed(name, sequence):
        return Chain(name, Header(sequence=sequence, signature="s"), {}, {}, Progress.of({}))

    for number in range(1, 301):
        trust.remember(signed(f"exec-{number:08x}", 1000 + number), tmp_path)
    assert len(json.loads((tmp_path / "trust.json").read_text())) == 201
    with pytest.raises(KarrError, match="older"):
        trust.remember(signed("exec-00000005", 1004), tmp_path)
    trust.remember(signed("exec-ffffffff", 1200), tmp_path)
    trust.remember(signed("deploy", 1), tmp_path)
