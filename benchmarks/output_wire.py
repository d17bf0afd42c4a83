"""Clones whose traffic with their remote is recorded, and the means to see which shared logs it carries."""

import contextlib
import hashlib
import socket
import socketserver
import subprocess
import threading
import urllib.parse
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from bench import PROGRAM, Bench, command, require

OUTPUT_REFS = "refs/karr-extra/output/"

_BLOB, _FIRST_DELTA = 3, 6  # These are types of the entries in a pack.


class Connection(NamedTuple):
    """Holds all that a clone has sent and received in one fetch, listing or push."""

    sent: bytes
    received: bytes

    @property
    def is_push(self) -> bool:
        return b" report-status" in self.received.partition(b"\n")[0]

    @property
    def is_upload(self) -> bool:
        """Whether this is a push that moves output refs."""
        return self.is_push and OUTPUT_REFS.encode() in self.sent.partition(b"0000PACK")[0]

    def blobs(self) -> Iterator[tuple[bytes, int]]:
        """Yield the content of each blob that a push has sent, with the bytes that it took in the pack."""
        pack = self.sent.partition(b"0000PACK")[2]
        rest = pack[8:]
        for _ in range(int.from_bytes(pack[4:8], "big")):
            kind, header = rest[0] >> 4 & 7, next(n for n, byte in enumerate(rest, 1) if byte < 0x80)
            require(kind < _FIRST_DELTA, "a push has a delta, which this benchmark cannot read")
            stream = zlib.decompressobj()
            content = stream.decompress(rest[header:])
            if kind == _BLOB:
                yield content, len(rest) - len(stream.unused_data)
            rest = stream.unused_data


class Clone:
    """A new clone with a config of its own. What passes between it and a remote on the same disk is recorded."""

    def __init__(self, bench: Bench, remote: Path | str, settings: str = "", protocol: int = 2) -> None:
        self.path, self._wire = bench.repository(), bench.folder()
        self.config = bench.folder() / "config.yml"
        self.config.write_text(f"machine: {self.path.name}\n{settings}\n")
        self._order = self._wire / "order"
        self._order.touch()
        command(self.path, "git", "remote", "add", "origin", remote)
        command(self.path, "git", "config", "protocol.version", protocol)
        for service in ("upload", "receive") if isinstance(remote, Path) else ():
            pipe = f"tee '{self._wire}'/$$.sent | git {service}-pack \"$1\" | tee '{self._wire}'/$$.received"
            tap = f"tap() {{ echo $$ >>'{self._order}'; {pipe}; }}; tap"
            command(self.path, "git", "config", f"remote.origin.{service}pack", tap)

    def run(self, *words: object) -> bytes:
        """Run one of our commands to a successful end, and return its standard output."""
        line = [PROGRAM, *map(str, words), "--config", str(self.config)]
        done = subprocess.run(line, cwd=self.path, capture_output=True)
        require(done.returncode == 0, f"{words} failed:\n{(done.stdout[-2000:] + done.stderr[-2000:])!r}")
        return done.stdout

    def traffic(self) -> list[Connection]:
        """Return the connections since the last call, in the order in which they began."""
        connections = []
        for name in self._order.read_text().split():
            sent, received = (self._wire / f"{name}.{way}" for way in Connection._fields)
            connections.append(Connection(sent.read_bytes(), received.read_bytes()))
            sent.unlink()
            received.unlink()
        self._order.write_text("")
        return connections

    def objects(self) -> set[str]:
        """Return the ids of all objects in the clone and in the stores beside it, whether a ref leads there or not."""
        listing = ("git", "cat-file", "--batch-all-objects", "--batch-check=%(objectname)")
        stores = [f"GIT_OBJECT_DIRECTORY={folder}" for folder in self.path.glob(".git/**/objects")]
        return {id for store in stores for id in command(self.path, "env", store, *listing).output.split()}


@contextlib.contextmanager
def relayed(url: str) -> Iterator[tuple[str, list[int]]]:
    """Yield another URL for a server on loopback, and a list that gets the size of each chunk that it sends."""
    port, sizes = urllib.parse.urlsplit(url).port, list[int]()

    def copy(source: socket.socket, sink: socket.socket, counted: list[int]) -> None:
        with contextlib.suppress(OSError):
            while chunk := source.recv(2**16):
                counted.append(len(chunk))
                sink.sendall(chunk)
            sink.shutdown(socket.SHUT_WR)

    class Relay(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with socket.create_connection(("127.0.0.1", port)) as server:
                threading.Thread(target=copy, args=(self.request, server, []), daemon=True).start()
                copy(server, self.request, sizes)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        try:
            yield url.replace(f":{port}/", f":{relay.server_address[1]}/"), sizes
        finally:
            relay.shutdown()


def random_output(size: int, copies: Path) -> str:
    """Return a command that prints bytes which do not compress, and copies them to CHAIN.STEP in a folder."""
    copy = f"'{copies}'/$KARR_CHAIN.$KARR_STEP"
    return f"head -c {size} /dev/urandom >{copy} && cat {copy}"


def blob_id(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def reached_by_output_refs(remote: Path) -> set[str]:
    """Return the ids of the objects that the output refs of a remote keep alive."""
    words = "git", "rev-list", "--objects", "--no-object-names", f"--glob={OUTPUT_REFS}*"
    return set(command(remote, *words).output.split())
