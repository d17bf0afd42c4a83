"""What `share_output: full` costs in bytes and pushes, for the machine that shares a log and for those that do not."""

import os
import random
import statistics
from collections.abc import Callable, Mapping
from pathlib import Path

import output_month
from bench import Bench, Figures, command, line, require, require_done, steps
from output_wire import OUTPUT_REFS, Clone, blob_id, random_output, reached_by_output_refs, relayed
from workers import on_gitea

_FULL = "share_output: full"
_NAMES, _RUNS, _STEPS, _LOG_SIZE = 4, 5, 10, 100_000
_LONG_LOG_SIZE = 3_000_000

_Logs = Mapping[tuple[str, str, str], bytes]
"""What each step has printed, by its chain's name, its chain's id and its own id."""


def costs(bench: Bench) -> Figures:
    yield from downloads(bench)
    yield from live_uploads(bench)
    yield from output_month.two_budgets(bench)
    yield from pushes(bench)


def downloads(bench: Bench) -> Figures:
    """Each row has a new clone. The bytes are all that the remote has sent."""
    remote = bench.repository(bare=True)
    logs = _fill(bench, remote)
    ids = set(map(blob_id, logs.values()))
    require(len(ids & reached_by_output_refs(remote)) == _NAMES * _RUNS * _STEPS, "the remote lacks a log")
    for protocol in (2, 0):
        reader, sizes = Clone(bench, remote, protocol=protocol), []
        for words in (["sync"], ["chain"], ["status", "--name", "job0"], ["health"], ["show", "s0", "--name", "job0"]):
            reader.run(*words)
            sizes.append(f"`{words[0]}` {_received(reader):,}")
        require(not (held := ids & reader.objects()), f"a clone that asked for no log has {len(held)}")
        yield (
            f"bytes for a clone that asks for no log, protocol {protocol}",
            f"{', '.join(sizes)}; {len(held)} logs held",
        )
    for protocol, by_id in ((2, False), (0, True), (0, False)):
        command(remote, "git", "config", "uploadpack.allowAnySHA1InWant", str(by_id))
        label = f"reading a log, protocol {protocol}{' with allowAnySHA1InWant' * by_id}"
        yield label, _read_two(Clone(bench, remote, protocol=protocol), logs, _received)
    if os.environ.get("TEST_GITEA"):
        with on_gitea() as url, relayed(url) as (counted_url, chunks):

            def received(_: Clone) -> int:
                return sum(chunks.pop() for _ in range(len(chunks)))

            command(remote, "git", "push", "--quiet", url, "refs/*:refs/*")
            for protocol in (2, 0):
                reader = Clone(bench, counted_url, protocol=protocol)
                yield f"reading a log, Gitea, protocol {protocol}", _read_two(reader, logs, received)


def _fill(bench: Bench, remote: Path) -> _Logs:
    """Run a few named chains several times each, and fold the last ones as a tick does in time."""
    writer, logs = Clone(bench, remote, _FULL), dict[tuple[str, str, str], bytes]()
    for name in [f"job{number}" for number in range(_NAMES)] * _RUNS:
        copies = bench.folder()
        writer.run("run", bench.file(steps(line(_STEPS), command=random_output(_LOG_SIZE, copies))), "--name", name)
        writer.traffic()
        logs |= {(name, copy.stem, copy.suffix[1:]): copy.read_bytes() for copy in sorted(copies.iterdir())}
    writer.run("prune")
    return logs


def _received(clone: Clone) -> int:
    return sum(len(connection.received) for connection in clone.traffic())


def _read_two(reader: Clone, logs: _Logs, received: Callable[[Clone], int]) -> str:
    """Read a log of a past chain, and then another. Reading one again costs only the pull, which is subtracted."""

    def read(index: int) -> int:
        name, chain, step = key = list(logs)[index]
        require(reader.run("output", step, "--name", name, "--chain", chain) == logs[key], f"the log of {key} differs")
        return received(reader)

    reader.run("sync")
    received(reader)
    first, pull = read(len(logs) // 2), read(len(logs) // 2)
    held = len(reader.objects().intersection(map(blob_id, logs.values())))
    require(held > 0, "the log that was read is not in the clone")
    second = read(len(logs) // 4)
    return (
        f"{first - pull:,} bytes, {(first - pull) / _LOG_SIZE:.2f}x, beside a pull of {pull:,}; {held} logs held; "
        f"a second log {second - pull:,} bytes"
    )


def live_uploads(bench: Bench) -> Figures:
    """The step prints its log in equal parts, and waits after each until the remote has it."""
    noise, text = os.urandom(_LONG_LOG_SIZE), _text(_LONG_LOG_SIZE)
    for kind, log, counts in (("random bytes", noise, (10, 100, 300)), ("text", text, (100,))):
        for count in counts:
            remote, source, part = bench.repository(bare=True), bench.folder() / "log", len(log) // count
            source.write_bytes(log)
            refs = f"$(git --git-dir='{remote}' for-each-ref '{OUTPUT_REFS}*/index')"
            script = (
                f"for n in $(seq 0 {count - 1}); do before={refs}; "
                f"dd if='{source}' bs={part} skip=$n count=1 2>/dev/null; "
                f'while [ "$before" = "{refs}" ]; do sleep 0.05; done; done'
            )
            writer = Clone(bench, remote, f"{_FULL}\nshare_every: 0.1")
            writer.run("run", bench.file(steps(line(1), command=script, timeout=600)))
            require(Clone(bench, remote).run("output", "s0") == log, "the log differs")
            uploads = [connection for connection in writer.traffic() if connection.is_upload]
            parts = [[(len(blob), packed) for blob, packed in one.blobs() if blob in log] for one in uploads]
            overheads = [len(one.sent) - sum(n for _, n in its) for one, its in zip(uploads, parts, strict=True)]
            content, sent = sum(size for its in parts for size, _ in its), sum(len(one.sent) for one in uploads)
            live, fifth = overheads[:-1], count // 5
            yield (
                f"{len(log):,} bytes in {count} parts, {kind}",
                f"{len(uploads)} pushes; content {content / len(log):.3f}x, packed "
                f"{(sent - sum(overheads)) / len(log):.3f}x; all that was sent {sent / len(log):.3f}x; "
                f"overhead of a live push {statistics.mean(live[:fifth]):,.0f} bytes in the first fifth, "
                f"{statistics.mean(live[-fifth:]):,.0f} in the last, at most {max(live):,}; "
                f"the remote answers with {statistics.mean(len(one.received) for one in uploads):,.0f}",
            )


def _text(size: int) -> bytes:
    """Make up the log of a batch job, with times, counters and ids that change from line to line."""
    dice, text = random.Random(0), bytearray()
    while len(text) < size:
        time, verb = len(text) // 2000, dice.choice(["fetched", "checked", "converted", "stored", "skipped"])
        text += (
            f"02:{time // 60:02}:{time % 60:02}.{dice.randrange(1000):03} INFO worker-{dice.randrange(8)} {verb} "
            f"orders/{dice.getrandbits(32):08x}.csv: {dice.randrange(10_000)} rows in {dice.randrange(900)} ms\n"
        ).encode()
    return bytes(text[:size])


def pushes(bench: Bench) -> Figures:
    """Count the pushes of `run`, that of the plan included."""
    cases = (
        ("10 steps that print a line", 10, "echo one line"),
        (f"10 steps that print {_LOG_SIZE:,} bytes", 10, f"head -c {_LOG_SIZE} /dev/urandom"),
        ("a step that prints a line and runs for 12 s", 1, "echo one line; sleep 12"),
    )
    for label, length, script in cases:
        figures = []
        for sharing, fields in (("unset", {}), ("true", {"share_output": True}), ("full", {"share_output": "full"})):
            remote, copies = bench.repository(bare=True), bench.folder()
            writer = Clone(bench, remote)
            chain = steps(line(length), command=f"({script}) | tee '{copies}'/$KARR_STEP", **fields)
            writer.run("run", bench.file(chain))
            require_done(remote, length)
            traffic, reader = writer.traffic(), Clone(bench, remote)
            for copy in copies.iterdir() if sharing == "full" else ():
                require(reader.run("output", copy.name) == copy.read_bytes(), f"the output of {copy.name} differs")
            made, uploads = sum(one.is_push for one in traffic), sum(one.is_upload for one in traffic)
            figures.append(f"{sharing} {made}" + f", {uploads} of them to output refs" * bool(uploads))
        yield f"pushes for {label}, by `share_output`", "; ".join(figures)
