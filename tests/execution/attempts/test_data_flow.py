"""Outputs and states that pass from step to step."""

import pytest

from karr_foundation import KarrError
from karr_foundation.model import outputs
from tests.support.fleet import shell
from tests.support.library import answer, ask, question, tick

ASCII_LOCALE = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


def test_values_cross_machines_unchanged_and_are_never_executed(fleet, a, b):
    marker = fleet.root / "executed"
    text = f"""$(touch {marker}) `touch {marker}` 'a' "b" \\n grüß 日本 🙂"""
    values = {"text": text, "010": "010", "null": "null", "a-b": " x=y ", "empty": "", "odd": "\x1b\x85\u2028\t#: ~"}
    (a.path / "values").write_text("".join(f"{name}={value}\n" for name, value in values.items()), "utf-8")
    a.configure(labels=["a"])
    b.configure(labels=["b"])
    answer(a, ask(a, step="gate"), f"{text}\nline 2")
    a.plan(
        shell("far", 'echo x=1 > "$KARR_OUTPUT"'),
        shell("make-it", 'cat values > "$KARR_OUTPUT"', runs_on="a", needs="far"),
        question("gate"),
        shell("use", "OWN=é env -0 > seen", runs_on="b", needs=["make-it", "gate"], env={"GIVEN": "ß"}),
    )
    tick(a)
    b.tick(env=ASCII_LOCALE)
    assert b.states()["use"] == "done"
    seen = dict(item.partition("=")[::2] for item in (b.path / "seen").read_bytes().decode().split("\0"))
    assert {name: value for name, value in seen.items() if name.startswith(("KARR_IN_", "KARR_STATE_"))} == {
        **{f"KARR_IN_MAKE_IT_{name.upper().replace('-', '_')}": value for name, value in values.items()},
        "KARR_IN_GATE_ANSWER": f"{text}\nline 2",
        "KARR_STATE_MAKE_IT": "done",
        "KARR_STATE_GATE": "done",
    }
    assert (seen["OWN"], seen["GIVEN"], marker.exists()) == ("é", "ß", False)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"a=1\nno equals sign\n", "line 2 is not name=value"),
        (b"a b=1", "line 1 is not name=value"),
        (b"=1", "line 1 is not name=value"),
        (b"a=1\n\nb=\xff", "line 3 is not valid UTF-8"),
        (b"a=\0", "line 1 holds a NUL"),
        (b"a=1\na=2", "line 2.*share a variable.*line 1"),
        (b"a-b=1\nA_B=2", "line 2.*share a variable.*line 1"),
    ],
)
def test_a_malformed_output_file_is_refused_with_its_line(content, cause):
    with pytest.raises(KarrError, match=cause):
        outputs.parse(content)


def test_unusable_outputs_fail_their_step_with_the_reason(fleet, solo):
    solo.plan(
        shell("malformed", 'echo oops > "$KARR_OUTPUT"', retries=2),
        shell("largest", 'printf "a=%065534d" 0 > "$KARR_OUTPUT"'),
        shell("reads", 'test "${#KARR_IN_LARGEST_A}" = 65534', needs="largest"),
        shell("oversized", 'printf "a=%065535d" 0 > "$KARR_OUTPUT"'),
        shell("x", 'echo y_z=1 > "$KARR_OUTPUT"'),
        shell("x-y", 'echo z=2 > "$KARR_OUTPUT"'),
        fleet.traced("clash", needs=["x", "x-y"]),
    )
    tick(solo)
    failed = {id: step["result"]["detail"] for id, step in solo.steps().items() if step["state"] != "done"}
    assert failed.keys() == {"malformed", "oversized", "clash"}
    assert "line 1 is not name=value" in failed["malformed"]
    assert "64 KiB" in failed["oversized"]
    assert "would both be KARR_IN_X_Y_Z" in failed["clash"]
    assert fleet.ran() == []


def test_output_reaches_the_hub_only_when_shared_and_then_only_its_end(fleet, a):
    a.plan(
        shell("private", "echo $((6 * 7))secret"), shell("shared", "printf %09000d 1; echo end >&2", share_output=True)
    )
    tick(a)
    left_out = "[karr-chain: the first 812 bytes of output are left out]\n"
    assert fleet.remote.steps()["shared"]["result"]["output"] == left_out + "0" * 8187 + "1end\n"
    assert "42secret" not in fleet.remote.git("cat-file", "--batch-all-objects", "--batch")


def test_a_clean_up_step_runs_after_a_failure_and_releases_nothing(fleet, solo):
    tells = 'echo "$KARR_STATE_WORK,$KARR_STATE_NEVER,$KARR_IN_WORK_TMP" > told'
    solo.plan(
        shell("work", 'echo tmp=/scratch > "$KARR_OUTPUT"; exit 1', retries=1),
        fleet.traced("never", needs="work"),
        fleet.traced("tidy", tells, needs=["work", "never"], when="always"),
        fleet.traced("next", needs="tidy"),
    )
    tick(solo)
    assert fleet.ran() == []  # A retry is still to come.
    tick(solo)
    assert fleet.ran() == ["tidy"]
    assert (solo.path / "told").read_text() == "failed,pending,/scratch\n"
