"""The recipes of docs/monitoring.md work as printed, against a mail server and a web server on loopback."""

import email
import email.policy
import http.server
import json
import os
import shutil
import socketserver
import subprocess
import threading
from pathlib import Path
from typing import get_args

import pytest
import yaml

from karr_foundation.model.reporting.alerts import AlertKind, ListedKind
from tests.project.test_manual import blocks
from tests.support.command_line import call
from tests.support.fleet import PATIENCE, ROOT, shell
from tests.support.jobs import add_job
from tests.support.library import tick
from tests.support.workers import put_record

PAGE, EXAMPLES = "docs/monitoring.md", ROOT / "examples/monitoring"
MAIL, CHAT = map(yaml.safe_load, blocks(PAGE, "yaml"))
SWITCH, METRICS = (line.split(maxsplit=5)[5] for line in blocks(PAGE, "crontab"))
FAILING = shell("dump", "printf '%s\\n' . 'Größe <!channel> & \"$(date)\"'; exit 1")


def needed(program, variable=""):
    return shutil.which(os.environ.get(variable) or program) or pytest.skip(f"{program} is not installed")


class MailHandler(socketserver.StreamRequestHandler):
    """Speaks as much SMTP as one message needs."""

    def handle(self):
        self.wfile.write(b"421 closed\r\n" if self.server.is_down else b"220 ready\r\n")
        for line in self.rfile:
            if line.upper().startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                text = b"".join(part.removeprefix(b".") for part in iter(self.rfile.readline, b".\r\n"))
                self.server.received.append(email.message_from_bytes(text, policy=email.policy.default))
            self.wfile.write(b"250 ok\r\n")


class WebHandler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if not self.server.is_down:
            self.server.received.append((self.path, self.headers["Content-Type"], body))
        self.send_response(503 if self.server.is_down else 200)
        self.end_headers()

    def do_GET(self):
        self.do_POST()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def serve(monkeypatch):
    """`serve(handler)` starts a server on loopback. The example's scripts are on PATH."""
    monkeypatch.setenv("PATH", str(EXAMPLES), prepend=os.pathsep)
    servers = []

    def start(handler):
        servers.append(server := socketserver.TCPServer(("127.0.0.1", 0), handler))
        server.received, server.is_down, server.port = [], False, server.server_address[1]
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def home_hub(fleet):
    """A clone at ~/fleet, where the crontab lines expect it."""
    machine = fleet.clone("a")
    (Path.home() / "fleet").symlink_to(machine.path)
    return machine


def as_cron(line):
    assert "%" not in line  # Cron would end the command there.
    subprocess.run(["/bin/sh", "-c", line], cwd=Path.home(), timeout=PATIENCE, capture_output=True)


def tick_through_an_outage(machine, server):
    """Tick while the server is down, and twice more after it has come back."""
    server.is_down = True
    assert "notify command failed" in tick(machine).warnings
    server.is_down = False
    for _ in range(2):
        tick(machine)


def test_mail(fleet, a, serve, monkeypatch):
    needed("jq")
    server = serve(MailHandler)
    (fleet.root / "bin").mkdir()
    (fleet.root / "bin/sendmail").symlink_to(needed("msmtp"))
    monkeypatch.setenv("PATH", str(fleet.root / "bin"), prepend=os.pathsep)
    (Path.home() / ".msmtprc").write_text(f"account default\nhost 127.0.0.1\nport {server.port}\nfrom a@example.org\n")
    a.configure(**MAIL)
    a.plan(FAILING, name="backup")
    a.plan(shell("fine"), name="other")
    tick_through_an_outage(a, server)
    (mail,) = server.received
    assert (mail["To"], mail["Subject"]) == ("ops@example.org", "karr-chain: step_failed backup")
    assert mail.get_content().splitlines()[-4:] == [
        "To mend it: git karr-chain retry dump --name backup",
        "",
        ".",
        'Größe <!channel> & "$(date)"',
    ]


def test_chat(a, serve):
    needed("jq")
    server, address = serve(WebHandler), Path(CHAT["notify"].split()[1]).expanduser()
    address.parent.mkdir(parents=True)
    address.write_text(f"http://127.0.0.1:{server.port}/hooks/abc\r\n")
    a.configure(**CHAT)
    a.plan(FAILING, name="backup")
    tick_through_an_outage(a, server)
    ((path, content_type, body),) = server.received
    assert (path, content_type) == ("/hooks/abc", "application/json")
    assert json.loads(body)["text"].endswith(
        'Größe &lt;!channel&gt; &amp; "$(date)"\ngit karr-chain retry dump --name backup'
    )


def test_the_dead_mans_switch_is_fed_only_while_all_is_well(fleet, home_hub, serve):
    server = serve(WebHandler)
    line = SWITCH.replace("https://ping.example.org", f"http://127.0.0.1:{server.port}")
    assert line != SWITCH

    def is_fed():
        server.received.clear()
        as_cron(line)
        return bool(server.received)

    home_hub.plan(FAILING)
    assert is_fed()
    tick(home_hub)
    assert not is_fed()
    call(home_hub, "clear")
    assert is_fed()
    fleet.remote.path.rename(fleet.root / "gone.git")
    assert not is_fed()


def test_promtool_takes_the_metrics_and_the_rules_fire_on_them(fleet, home_hub):
    promtool = needed("promtool", "TEST_PROMTOOL")
    add_job(home_hub, FAILING)
    put_record(fleet, "web1")
    call(home_hub, "job", "start", "report")
    tick(home_hub)
    as_cron(METRICS.replace("/var/lib/node_exporter", str(fleet.root)))
    text = (fleet.root / "karr.prom").read_text()
    subprocess.run([promtool, "check", "metrics"], input=text, text=True, check=True)
    samples = dict(line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#"))
    samples["karr_health_timestamp_seconds"] = "0"  # The clock of promtool starts there.
    problem, missing = (
        rule["annotations"]["summary"]
        for rule in yaml.safe_load((EXAMPLES / "rules.yml").read_text())["groups"][0]["rules"]
    )
    failed = {
        "exp_labels": {"kind": "step_failed"},
        "exp_annotations": {"summary": problem.replace("{{ $labels.kind }}", "step_failed")},
    }
    silent = {"exp_annotations": {"summary": missing}}
    with_metrics = {
        "interval": "1m",
        "input_series": [{"series": name, "values": f"{value}+0x20"} for name, value in samples.items()],
        "alert_rule_test": [
            {"eval_time": "5m", "alertname": "KarrProblem", "exp_alerts": [failed]},
            {"eval_time": "5m", "alertname": "KarrMetricsMissing", "exp_alerts": []},
            {"eval_time": "15m", "alertname": "KarrMetricsMissing", "exp_alerts": [silent]},
        ],
    }
    without = {
        "interval": "1m",
        "alert_rule_test": [{"eval_time": "5m", "alertname": "KarrMetricsMissing", "exp_alerts": [silent]}],
    }
    cases = fleet.root / "cases.yml"
    cases.write_text(yaml.safe_dump({"rule_files": [str(EXAMPLES / "rules.yml")], "tests": [with_metrics, without]}))
    subprocess.run([promtool, "test", "rules", cases], check=True)
    assert all(f"| `{name.partition('{')[0]}` |" in (ROOT / PAGE).read_text() for name in samples)


def test_the_guide_names_every_kind_and_its_mail_recipe_leaves_out_only_success():
    listing, events = (ROOT / PAGE).read_text().split("\n## Events\n")
    assert {kind for kind in get_args(AlertKind) if f"`{kind}`" not in events} == set()
    assert {kind for kind in get_args(ListedKind) if f"`{kind}`" not in listing} == set()
    assert set(get_args(AlertKind)) - set(MAIL["notify_on"]) == {"chain_done"}
