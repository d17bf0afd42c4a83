"""The stored objects, byte for byte, and as Perl's YAML::XS reads and writes them."""

import json
import re

import pytest

from karr_foundation import Git, Questions
from tests.support.fleet import HUB, shell
from tests.support.hubs import META, STEP, ids, set_step_fields
from tests.support.perl import perl

TEXTS = [
    *"yes no off True Null true false null ~ = << 12:30 010 0x1F 1e3 1.10 -0 .inf 1_000 41".split(),
    "2026-01-02T03:04:05Z",
    *["", " lead", "trail ", "a: b", "a #b", "- x", "*a", "&a", "!t", "%x", "@x", "`x`", "'", '"', "\\n", "[", "{}"],
    *["---", "...", "tab\there", "two\nlines", "ends\n", "\n\n", "cr\r\n", "bell\a", "grün ✓ 😀", "\x85\u2028\ufeff"],
    *["word " * 40, "  indented\n" + "a long line of text\n" * 12 + "end"],
]
LOAD = "print JSON::PP->new->utf8->encode(Load($in =~ s/\\n\\z//r))"
DUMP = "print Dump(JSON::PP->new->utf8->decode($in))"
REWRITE = "$step = Load($in); $step->{state} = 'done'; print Dump($step)"


@pytest.mark.parametrize("count", [1, 50], ids=["one by one", "imported"])
def test_a_ref_is_a_root_commit_whose_tree_holds_only_data(solo, stores, count):
    store = stores(solo)
    id = store.write_chain([shell(number, timeout=5, repo="app") for number in range(1, count + 1)])
    first = solo.git("cat-file", "commit", STEP + "1")
    set_step_fields(store, 1, note="rewritten")
    digits = {"sha1": 40, "sha256": 64}[solo.git("rev-parse", "--show-object-format").strip()]
    who = r"Tester <tester@example\.org> \d+ \+0000"
    for commit in (first, solo.git("cat-file", "commit", STEP + "1"), solo.git("cat-file", "commit", META)):
        assert re.fullmatch(rf"tree \w{{{digits}}}\nauthor ({who})\ncommitter \1\n\nkarr ref update", commit)
    assert re.fullmatch(rf"100644 blob \w{{{digits}}}\tdata\n", solo.git("ls-tree", first.split()[1]))
    assert solo.read(first.split()[1]) == (
        f"---\nchain: {id}\ncommand: 'true'\nid: '1'\nkind: shell\nneeds: []\nrepo: app\nstate: pending\ntimeout: 5\n"
    )
    assert solo.refs("refs/").keys() - solo.refs().keys() == {"refs/karr-extra/audit/new"}
    assert len(solo.refs()) == count + 1
    solo.git("fsck", "--strict")


def test_payloads_of_any_bytes_come_back_from_either_writer(solo):
    (solo.path / ".gitattributes").write_text("* text eol=crlf ident\n")
    payloads = [b"", b"\n", b"a\r\n$Id: x $", b"\0\xff", b"data 3\nreset x\n", b"x" * 200_000, b"short"]
    with Git(solo.path) as git:
        for batch in (payloads, payloads * 20):
            assert git.read_many(git.store(batch)) == batch


def test_only_the_data_of_a_commit_is_read(solo, stores):
    solo.write(META, "---\nid: c\n")
    blob = solo.git("hash-object", "-w", "--stdin", stdin="---\nchain: c\nkind: plan\n").strip()
    tree = solo.git("mktree", stdin=f"100644 blob {blob}\tdata\n100644 blob {blob}\textra\n").strip()
    other = solo.git("mktree", stdin=f"100644 blob {blob}\tother\n").strip()
    targets = {
        "good": solo.git("commit-tree", tree, "-p", META, "-m", "any message"),
        "no-data": solo.git("commit-tree", other, "-m", "karr ref update"),
        "tree": tree,
        "blob": blob,
    }
    for name, target in targets.items():
        solo.git("update-ref", STEP + name, target.strip())
    store = stores(solo)
    assert ids(store.steps()) == ids(store.ready_steps()) == ["good"]
    assert len(stores.warnings) == 3


def test_perl_loads_what_we_store(solo, stores):
    store = stores(solo)
    env = {f"V{number}": text for number, text in enumerate(TEXTS)}
    store.write_chain([shell("010", env=env, timeout=30), shell(2, needs="010")], limits={"concurrent": 4}, note="no")
    box = Questions(store.hub)
    box.ask("ends\n", options=list(filter(None, TEXTS)), step=2, wait=60)
    reply = box.answer(1, "010")
    ours = {STEP + "010": store.step("010"), STEP + "2": store.step(2), META: store.header()}
    ours |= {HUB + "questions/1/ask": box.question(1), HUB + "questions/1/answer": reply}
    assert ours[STEP + "010"]["env"] == env
    for ref, fields in ours.items():
        assert json.loads(perl(LOAD, solo.read(ref))) == fields


def test_we_load_what_perl_dumps_and_rewrite_it_with_the_same_meaning(solo, stores):
    step = {"id": "1", "kind": "shell", "chain": "c", "repo": "no", "command": "true", "needs": [], "timeout": 30}
    step |= {"state": "pending", "on_x": "", "later": [*TEXTS, 7, None, {"deep": "010"}]}
    solo.write(META, perl(DUMP, json.dumps({"id": "c", "created": "2026-01-02T03:04:05Z"})))
    solo.write(STEP + "1", perl(DUMP, json.dumps(step)))
    store = stores(solo)
    assert store.header() == {"id": "c", "created": "2026-01-02T03:04:05Z"}
    assert store.ready_steps() == [step]
    set_step_fields(store, 1, attempts=1)
    assert json.loads(perl(LOAD, solo.read(STEP + "1"))) == step | {"attempts": 1}


def test_our_keys_survive_a_rewrite_by_perl(solo, stores):
    store = stores(solo)
    store.write_chain([shell(1, rerun_if_lost=True, share_output=False, retry_delay=0.5, env={"A": "010"})])
    before = set_step_fields(store, 1, state="running")
    solo.write(STEP + "1", perl(REWRITE, solo.read(STEP + "1")))
    assert store.step(1) == before | {"state": "done"}
