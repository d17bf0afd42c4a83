"""What `plan` makes of the shorter spellings, what it refuses, and what it warns of. No git is involved."""

import pytest

from karr_foundation.documents import durations
from karr_foundation.documents.reader import parse
from karr_foundation.errors import InvalidDocument, KarrError
from karr_foundation.hub.formats import step_as_read, step_as_stored
from karr_foundation.model import environment, outputs
from karr_foundation.model.planning import formats, plan
from tests.support.fleet import ROOT


def planned(text, **given):
    return plan.check(parse(text.encode(), "f"), given)


def only_step(text):
    return planned(f"steps:\n  - id: a\n    {text}").steps[0]


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90", 90), ("90s", 90), ("5m", 300), ("1h30m", 5400), ("2d", 172800), ("1h 30m", 5400), ("0.5", 0.5), ("0", 0)]
    + [(text, None) for text in ("", "m", "5x", "30m1h", "-5", "1.5h", "5M", "1h30", "5 minutes")],
)
def test_durations(text, seconds):
    assert durations.seconds(text) == seconds


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        ("command: x", {"kind": "shell", "repo": ".", "lock": "shared"}),
        ("script: x\n    ticket: 1", {"kind": "shell"}),
        ("ticket: 1\n    repo: r", {"kind": "ticket"}),
        ("ask: Go?\n    ticket: 1", {"ask": {"question": "Go?", "options": ["yes", "no"]}, "expect": ["yes"]}),
        ("ask: Go?\n    expect: no", {"kind": "question", "expect": ["no"]}),
        ('command: "#!/bin/bash\\nx"', {"script": "#!/bin/bash\nx", "command": None}),
        ("command: x\n    repo: ~", {"repo": "~"}),
        ("command: x\n    repo:", {"repo": "."}),
        (
            "command: x\n    timeout: 5m\n    retry_delay: 1.5s\n    start_within: 1d",
            {"timeout": 300, "retry_delay": 1.5},
        ),
    ],
)
def test_a_step_is_spelled_out(text, fields):
    assert {key: only_step(text).fields.get(key) for key in fields} == fields


def test_defaults_go_to_the_steps_that_can_take_them_and_lack_them():
    text = """
defaults: {may_fail: true, timeout: 1m, start_within: 5m, runs_on: db, env: {A: default, B: default}}
steps:
  - {id: own, command: x, timeout: 0, env: {A: own}}
  - {id: tidy, command: x, needs: own, when: always}
  - {id: gate, ask: "Go?"}
"""
    own, tidy, gate = planned(text).steps
    assert (own.timeout, own.start_within, own.env) == (0, 300, {"A": "own", "B": "default"})
    assert (tidy.timeout, tidy.start_within, tidy.runs_on) == (60, None, ("db",))
    assert (gate.timeout, gate.runs_on, gate.env, gate.may_fail) == (None, (), {}, False)


PARAMS = """params:
  PLAIN: 1.10
  NEEDED:
  MODE: {default: quick, choices: [quick, full]}
  TAG: {default: v1, pattern: "v[0-9]+"}
steps: [{id: a, command: x}]
"""


def test_parameters_get_their_values_as_text():
    header = planned(PARAMS, NEEDED="", MODE="full").header
    assert header.params == {"PLAIN": "1.10", "NEEDED": "", "MODE": "full", "TAG": "v1"}


@pytest.mark.parametrize(
    ("given", "problem"),
    [
        ({}, "f:3: parameter NEEDED needs a value: -p NEEDED=VALUE"),
        ({"NEEDED": "x", "MODE": "slow"}, "f:4: parameter MODE: 'slow' is not one of: quick, full"),
        ({"NEEDED": "x", "TAG": "v1; rm"}, "f:5: parameter TAG: 'v1; rm' does not match v[0-9]+ as a whole"),
        ({"NEEDED": "x", "TAG": "v1\n"}, "f:5: parameter TAG: 'v1\\n' does not match v[0-9]+ as a whole"),
        ({"NEEDED": "x", "mode": "full"}, "f:1: the chain has no parameter 'mode'; did you mean 'MODE'?"),
    ],
)
def test_a_bad_value_is_refused_with_its_line(given, problem):
    with pytest.raises(InvalidDocument) as refusal:
        planned(PARAMS, **given)
    assert refusal.value.problems == (problem,)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("timeout: 5 minutes", "such as 90s, 5m"),
        ("start_within: 0", "at least 1"),
        ("ask: Go?", "belongs only on a question step"),
        ("script: y", "both 'command' and 'script'"),
        ("shell: bash", "write 'script'"),
        ("if: MOED == full", "did you mean 'MODE'"),
        ("if: MODE == ful", "MODE is never 'ful'"),
        ("if: $MODE == full", "without $"),
        ("if: MODE == full && MODE == quick", "second operator"),
        ("if: KARR_IN_FAR_X == 1", "no output or state of a need"),
        ("if: KARR_STATE_FIRST == ok", "is never 'ok'"),
        ("if: KARR_IN_FIRST_X == $MODE", "literal text"),
        ("if: KARR_IN_FIRST_X == a or b", "literal text"),
        ("if: ''", "is empty"),
        ("env: {A: {expand: '${B:-c}'}}", "runs no shell"),
        ("env: {A: {expand: $KARR_IN_FIRST_X}}", "in the command"),
        ("env: {A: {secret: s, expand: t}}", "exactly one of"),
        ("env: {A: {secrte: s}}", "did you mean 'secret'"),
        pytest.param("env: {A: " + "x" * 100_001 + "}", "at most 100,000", id="long value"),
    ],
)
def test_a_bad_key_is_refused_with_its_line(line, cause):
    opening = "params: {MODE: {default: full, choices: [quick, full]}}\nsteps:\n- {id: first, command: x}\n"
    with pytest.raises(InvalidDocument) as refusal:
        planned(f"{opening}- id: a\n  needs: first\n  command: x\n  {line}\n")
    (problem,) = refusal.value.problems
    assert problem.startswith("f:7: step a: ") and cause in problem


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("steps: [{id: données, command: x}]", "ASCII"),
        ("steps:\n- id: a\n  command: [ -f x ] && y", "in quotes"),
        ("steps: [{id: a}]", "'kind' is missing"),
        ("steps: [{id: a, command: x, when: failed}]", "no 'needs'"),
        ("steps: [{id: a, ask: Go, start_within: 1m}]", "only on a shell or ticket step"),
        ("steps: [{id: a, ask: Go, expect: ja}]", "not among its options"),
        ("steps: [{id: a, ask: {question: Go, policy: use_default, wait: 1h}}]", "needs a default"),
        ("params: {BASH_ENV: x}\nsteps: [{id: a, command: x}]", "cannot be called BASH_ENV"),
        ("params: {A: {default: x, pattern: '('}}\nsteps: [{id: a, command: x}]", "no regular expression"),
        ("params: {A: {default: x, choices: [y]}}\nsteps: [{id: a, command: x}]", "its default 'x' is not one of"),
        ("defaults: {command: x}\nsteps: [{id: a, kind: plan}]", "unknown key 'command'"),
        ("defaults: {timeout: soon}\nsteps: [{id: a, command: x}, {id: b, command: x}]", "'defaults.timeout'"),
    ],
)
def test_other_mistakes_are_told_once(text, cause):
    with pytest.raises(InvalidDocument) as refusal:
        planned(text)
    (problem,) = refusal.value.problems
    assert cause in problem


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("command: |\n      cp /no/such/db b.db\n      echo dumped", "`script:`"),
        ("command: |\n      cd /srv\n      rm -rf old", "`script:`"),
        ("command: pg_dump shop | gzip > shop.gz", "`script:`"),
        ("script: |\n      #!/bin/bash\n      make\n      make install", "add `set -e`"),
        ("env: {DEST: ~/backups}\n    command: x", 'DEST: {expand: "~/backups"}'),
        ("env: {PATH: '/opt/bin:$PATH'}\n    command: x", "expand"),
        ("command: echo $KARR_IN_V_VERSION", "add that one there"),
        ("command: echo issue #5 > out.txt", "in quotes"),
        ('command: echo "a # b"', "in quotes"),
        ("script: >\n      echo dumping\n      cp a b", "`script: |`"),
        ("command:\n      echo dumping\n      cp a b", "`script: |`"),
        ("command: if [[ ! -f x ]]; then exit 1; fi", "bash's [["),
        ("command: cp a b &> log", "bash's &>"),
        ("command: |\n      # set -e\n      cp a b\n      ssh h 'set -e; a'", "`script:`"),
        ("command: pg_dump shop | upload - remote", "`script:`"),
        ("env: {DAY: $(date +%F)}\n    command: x", "no shell reads it"),
        ("ask: {question: Go, wait: 1h}", "expect: yes"),
        ("ask: {question: Go, options: [yes, no]}", "expect: yes"),
    ],
)
def test_a_pitfall_gets_one_warning_with_its_line_and_the_better_spelling(text, advice):
    (warning,) = planned(f"steps:\n  - id: a\n    {text}").warnings
    assert warning.startswith("f:3: step a: ") and advice in warning


@pytest.mark.parametrize(
    "text",
    [
        "command: |\n      set -eu\n      cp a b\n      cp b c",
        "command: |\n      cp a b &&\n        cp b c",
        "command: |\n      # Copy it.\n      rsync -a \\\n        a b",
        "command: |\n      echo starting\n      cp a b || exit 1\n      X=1\n      cp b c",
        "command: |\n      if [ -f a ]; then\n        cp a b\n      else\n        touch b\n      fi",
        "command: |\n      psql shop <<'SQL'\n      select 1;\n      select 2;\n      SQL",
        'command: |\n      python3 -c "\n      print(1)\n      print(2)"',
        "command: ls | wc -l",
        "command: >\n      rsync -a\n      here there",
        "command: |\n      make\n      rc=$?\n      rm -f tmp\n      exit $rc",
        "command: case $1 in a|b) make > f ;; esac",
        "command: echo ${KARR_IN_X_Y:-none}",
        "command: x\n    env: {AWK: '{print $NF}'}",
        "command: grep '[[' x",
        "command: make test  # the quick ones",
        "command: 'echo issue #5'",
        "script: |\n      #!/usr/bin/env python3\n      print(1)\n      print(2)",
        "script: |\n      cp a b\n      pg_dump shop | gzip > shop.gz",
        "command: x\n    env: {PRICE: $5, HASH: $2y$10$ABCDEF, NAME: a~b}",
    ],
)
def test_a_well_written_step_gets_no_warning(text):
    assert planned(f"steps:\n  - id: a\n    {text}").warnings == ()


@pytest.mark.parametrize("path", ["release.yml", "backup/chain.yml", "fleet/chain.yml", "upgrade/chain.yml"])
def test_the_examples_get_no_warning(path):
    given = {"VERSION": "v2"} if "upgrade" in path else {}
    assert planned((ROOT / "examples" / path).read_text(), **given).warnings == ()


@pytest.mark.parametrize(
    ("text", "number"),
    [("command: x, timeout: 5m, when: always, env: {A: b}", 1), ("command: cat $KARR_INPUTS", 2), ("script: x", 2)]
    + [(f"command: x, needs: z, {key}", 2) for key in ("when: failed", "may_fail: true", "env: {A: {secret: s}}")]
    + [("command: x, needs: z, if: KARR_STATE_Z == done", 2), ("command: x, start_within: 1m", 2), ("ask: Go", 2)],
)
def test_only_what_release_0_1_would_misread_needs_format_2_and_it_reads_back_the_same(text, number):
    checked = planned(f"[{{id: a, {text}}}, {{id: z, kind: plan}}]")
    fields = checked.steps[0].fields
    assert formats.of_plan(checked) == number
    assert step_as_read(step_as_stored(fields)) == fields


def test_expansion_fills_in_once_and_runs_nothing():
    env = {"A": {"expand": "~/bin:~:$X-${Y}a~ $$Z"}, "B": "$X"}
    assert environment.resolved(env, {"X": "$Y", "Y": "$(id)"}, "/h$") == {"A": "/h$/bin:/h$:$Y-$(id)a~ $Z", "B": "$X"}
    with pytest.raises(KarrError, match=r"\$Y is not set"):
        environment.resolved(env, {"X": ""}, "/h")


def test_an_output_may_span_lines():
    assert outputs.parse(b"a=x<<y\nnotes<<END\none\n\nb=2\nEND\nempty<<E\nE\n") == {
        "a": "x<<y",
        "notes": "one\n\nb=2",
        "empty": "",
    }
    for content, cause in ((b"a=one\ntwo words\n", "name<<END"), (b"a<<END\noneEND\n", "no line 'END' ends")):
        with pytest.raises(KarrError, match=cause):
            outputs.parse(content)


def test_a_parameter_that_will_not_do_what_it_looks_like_is_warned_of():
    checked = planned("params: {DEST: ~/x, T: 'True'}\nsteps: [{id: a, command: x, if: T == true}]")
    assert ["whole path" in checked.warnings[0], "only in case" in checked.warnings[1]] == [True, True]


def test_a_free_answer_that_a_later_step_reads_needs_no_expect():
    text = "[{id: q, ask: {question: Which}}, {id: a, needs: q, command: echo $KARR_IN_Q_ANSWER}]"
    assert planned(text).warnings == ()
