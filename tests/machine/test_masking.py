"""A secret is masked however the stream is cut, and however a shell spells it."""

import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from karr_foundation.machine.masking import MASK, Masker

pieces = st.text("ab", min_size=1, max_size=4).map(str.encode)


@given(st.lists(pieces, min_size=1, max_size=2), st.lists(pieces, max_size=8))
def test_a_stream_is_masked_as_the_whole_text_would_be(secrets, chunks):
    masker = Masker(secrets)
    shown = b"".join(map(masker.feed, chunks)) + masker.feed(b"", last=True)
    assert shown.decode() == masker.whole(b"".join(chunks).decode())
    assert not any(secret in shown for secret in secrets)


def test_only_what_may_start_a_secret_is_held_back():
    masker = Masker([b"hunter2"])
    assert [masker.feed(chunk) for chunk in (b"a hun", b"gry hun", b"ter2!")] == [b"a ", b"hungry ", MASK + b"!"]


@pytest.mark.parametrize("shell", ["bash", "sh"])
@pytest.mark.parametrize(
    "secret", ["left'right", "left right$\\", "left\tright", "left-line\nright-line", "leftéright"]
)
def test_a_trace_of_the_shell_shows_no_part_of_it(shell, secret):
    text = 'set -x; test -n "$S"; COPY=$S; : "user:$S@host"; : A=$S; export -p; set; printf %q "$S" >&2 || :'
    ran = subprocess.run([shell, "-c", text], env={"S": secret, "PATH": "/usr/bin:/bin"}, capture_output=True)
    trace = ran.stdout + ran.stderr
    masked = Masker([secret.encode()]).feed(trace, last=True)
    assert b"right" in trace and b"left" not in masked and b"right" not in masked


@pytest.mark.parametrize(
    ("secret", "hidden", "plain"),
    [
        ("postgres://shop:Zebra-77@db/shop", ["Zebra-77"], "shop db"),
        ("redis://:Ze%40bra%2F77@cache:6379", ["Ze%40bra%2F77", "Ze@bra/77"], "cache 6379"),
        ("amqp://shop:Ze@bra:77@queue/a@b", ["Ze@bra:77"], "queue"),
        ("jdbc:postgresql://db/shop?user=shop&password=Zebra-77&ssl=true", ["Zebra-77"], "shop true"),
        ("Server=db;Pwd=Zebra-77;", ["Zebra-77"], "Server"),
        (
            '{"user":"admin","password":"Zeb7","keys":[{"id":"AKIA\\u00e9-1234"}]}',
            ["Zeb7", "AKIAé-1234"],
            "admin password",
        ),
        ('{"key":"first-line\\nsecond-line\\n"}', ["first-line", "second-line"], "key"),
        ('{"url":"https:\\/\\/shop:Zebra-77@db"}', ["Zebra-77"], "shop"),
        pytest.param("[" * 50_000, [], "plain", id="deep JSON"),
    ],
)
def test_what_a_program_takes_out_of_a_secret_is_masked_alone(secret, hidden, plain):
    masker = Masker([secret.encode()])
    assert [masker.whole(f"<{part}>") for part in hidden] == ["<***>"] * len(hidden)
    assert all(masker.finds(f"key={part}".encode()) for part in hidden)
    assert masker.whole(plain) == plain
