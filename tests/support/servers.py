"""Real git servers on loopback: OpenSSH's sshd, and `git http-backend` behind a small HTTP server."""

import base64
import contextlib
import http.server
import os
import pwd
import random
import shutil
import socket
import subprocess
import threading
from typing import NamedTuple

import pytest

from tests.support.fleet import BARE_PATH, wait_for

PASSWORD = "not-for-the-logs"


def new_key(path):
    """Make an SSH key pair, and return the path of its private half."""
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", path], check=True)
    return path


def sign_with_new_key(fleet, *machines):
    """Let these machines sign with one new key, and return the path of a file of allowed signers that names it."""
    key, signers = new_key(fleet.root / "key"), fleet.root / "allowed signers"
    for machine in machines:
        machine.git("config", "user.signingkey", key)
    signers.write_text(f"operator@example.org {key.with_suffix('.pub').read_text()}")
    return signers


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Sshd:
    """Lets in the keys in `home/.ssh/authorized_keys`, as the current user. It can stop and start on one port."""

    def __init__(self, home):
        self._program = shutil.which("sshd", path=os.environ["PATH"] + ":/usr/sbin:/usr/local/sbin")
        if not self._program:
            pytest.skip("sshd is not installed (Debian: openssh-server)")
        if os.geteuid() == 0:
            os.makedirs("/run/sshd", exist_ok=True)  # Root's sshd insists on it, and only its service creates it.
        self._home, self._process = home, None
        self.authorized_keys = home / ".ssh/authorized_keys"
        self.authorized_keys.parent.mkdir(parents=True)
        host, port = new_key(home / "host"), free_port()
        self.url = f"ssh://{pwd.getpwuid(os.geteuid()).pw_name}@127.0.0.1:{port}"
        (home / "known").write_text(f"[127.0.0.1]:{port} {host.with_suffix('.pub').read_text()}")
        (home / "server").write_text(
            f"ListenAddress 127.0.0.1:{port}\nHostKey {host}\nAuthorizedKeysFile {self.authorized_keys}\nPidFile none\n"
            "StrictModes no\nUsePAM no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\nPermitUserRC no\n"
            f"MaxStartups 100\nSetEnv HOME={home} PATH={BARE_PATH}\n"
        )

    def settings(self, key):
        """The git settings of a clone that logs in with that key."""
        client = key.with_suffix(".client")
        client.write_text(
            f"IdentityFile {key}\nIdentitiesOnly yes\nUserKnownHostsFile {self._home}/known\n"
            "KexAlgorithms curve25519-sha256\n"
        )
        return {"core.sshCommand": f"ssh -F {client}"}

    def start(self):
        """Listen, unless it does already."""
        if self._process and self._process.poll() is None:
            return
        log = self._home / "log"
        log.write_text("")
        self._process = subprocess.Popen([self._program, "-D", "-f", self._home / "server", "-E", log])
        wait_for(lambda: self._process.poll() is not None or "listening" in log.read_text())
        assert self._process.poll() is None, log.read_text()

    def stop(self):
        if self._process:
            self._process.terminate()
            self._process.wait()


@contextlib.contextmanager
def ssh(remote):
    """Yields the URL of the repository at `remote`, and the git settings that a clone needs."""
    home = remote.with_name("sshd")
    server = Sshd(home)
    key = new_key(home / "user")
    shutil.copy(key.with_suffix(".pub"), server.authorized_keys)
    try:
        server.start()
        yield f"{server.url}{remote}", server.settings(key)
    finally:
        server.stop()


@contextlib.contextmanager
def smart_http(remote):
    """The same over HTTP, with a password."""
    with HttpServer(remote, PASSWORD) as server:
        yield server.url, {}


class Request(NamedTuple):
    """A fetch or a push is one GET, and then POSTs."""

    method: str
    path: str
    body: bytes

    @property
    def fetches(self):
        return self.path.endswith("git-upload-pack")

    @property
    def updates(self):
        """The refs that this request asks to move."""
        refs, rest = [], self.body if self.path.endswith("/git-receive-pack") else b""
        while size := int(rest[:4] or b"0", 16):  # Each packet is: length, old id, new id, ref.
            refs.append(rest[4:size].partition(b"\0")[0].split()[2].decode())
            rest = rest[size:]
        return refs


class Failure(NamedTuple):
    """An HTTP error. If `applied`, git has served the request, and a proxy fails only afterwards."""

    status: int
    applied: bool = False


class Rejection(NamedTuple):
    """A well-formed answer to a push, which turns down each ref for this reason."""

    reason: str


def once(fault, when):
    """A rule that fails the first request for which `when` holds."""
    left = [fault]
    return lambda request: left.pop() if left and when(request) else None


def at_random(share, seed):
    """A rule that fails that share of requests with 429, 502 or 503. A push that gets 502 has been applied."""
    dice = random.Random(seed)

    def rule(request):
        fails, status = dice.random() < share, dice.choice((429, 502, 503))
        return Failure(status, applied=status == 502 and bool(request.updates)) if fails else None

    return rule


class HttpServer:
    """Serves the repository at `remote`. `rule(request)` returns a Failure, a Rejection or None.

    `requests` lists all that came, and `faults` what the rule has dealt out.
    """

    def __init__(self, remote, password=None):
        self.remote, self.password = remote, password
        self.rule = lambda request: None
        self.requests, self.faults = [], []
        self.search_path = os.environ["PATH"]  # The test's thread empties the environment whenever it restores it.
        self._lock = threading.Lock()
        self._port = 0

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    @property
    def url(self):
        login = f"fleet:{self.password}@" if self.password else ""
        return f"http://{login}127.0.0.1:{self._port}/{self.remote.name}"

    def start(self):
        """Listen, on the same port as before."""
        self._server = http.server.ThreadingHTTPServer(("127.0.0.1", self._port), _Backend)
        self._server.owner, self._port = self, self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=(0.05,)).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()

    def judge(self, request):
        with self._lock:
            self.requests.append(request)
            if fault := self.rule(request):
                self.faults.append(fault)
            return fault


def _packet(payload):
    return b"%04x%s" % (len(payload) + 4, payload)


class _Backend(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        owner = self.server.owner
        request = Request(self.command, self.path, self.rfile.read(int(self.headers.get("Content-Length", 0))))
        login = "Basic " + base64.b64encode(f"fleet:{owner.password}".encode()).decode()
        fault = owner.judge(request)
        if isinstance(fault, Failure):
            if fault.applied:
                self._ask_git(request.body)
            self._reply(fault.status, {}, b"")
        elif owner.password and self.headers.get("Authorization") != login:
            self._reply(401, {"WWW-Authenticate": 'Basic realm="git"'}, b"")
        elif isinstance(fault, Rejection):
            lines = ["unpack ok", *(f"ng {ref} {fault.reason}" for ref in request.updates)]
            report = b"".join(_packet(f"{line}\n".encode()) for line in lines) + b"0000"
            in_band_one = _packet(b"\1" + report) + b"0000"
            self._reply(200, {"Content-Type": "application/x-git-receive-pack-result"}, in_band_one)
        else:
            self._reply(*self._ask_git(request.body))

    do_POST = do_GET

    def _ask_git(self, body):
        path, _, query = self.path.partition("?")
        variables = {
            "PATH": self.server.owner.search_path,
            "GIT_PROJECT_ROOT": str(self.server.owner.remote.parent),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "REMOTE_USER": "fleet",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
        }
        answer = subprocess.run(["git", "http-backend"], input=body, env=variables, capture_output=True).stdout
        head, _, content = answer.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return int(headers.pop("Status", "200")[:3]), headers, content

    def log_message(self, *_):
        pass

    def _reply(self, status, headers, content):
        with contextlib.suppress(ConnectionError):  # The client may have been killed.
            self.send_response(status)
            for name, value in {**headers, "Content-Length": len(content)}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)
