"""The page behind real nginx, with the config in its guide."""

import contextlib
import os
import re
import shutil
import subprocess

import pytest
from playwright.sync_api import expect

from tests.support.browser import HOST, arrived
from tests.support.command_line import call, call_json
from tests.support.fleet import ROOT, wait_for
from tests.support.jobs import add_job
from tests.support.servers import free_port
from tests.support.web import serve

GUIDE = (ROOT / "docs/web.md").read_text()
LOGIN = {"username": "approver", "password": "only-for-this-test"}


@contextlib.contextmanager
def nginx(folder, server, host_header):
    """Run the guide's config, with only its paths, ports and token filled in. Yields the page's address."""
    if not (program := shutil.which("nginx", path=os.environ["PATH"] + ":/usr/sbin")):
        pytest.skip("nginx is not installed (Debian: nginx-light)")
    folder.mkdir()
    port, config = free_port(), re.search(r"```nginx\n(.*?)```", GUIDE, re.DOTALL)[1]
    filled = {"listen 8443": f"listen 127.0.0.1:{port}", "8470": server["port"], "THE-TOKEN": server["token"]}
    filled |= {"/etc/nginx": folder, "$http_host": host_header}
    assert all(old in config for old in filled)
    config = re.sub("|".join(map(re.escape, filled)), lambda old: str(filled[old[0]]), config)
    key = ["-newkey", "rsa:2048", "-nodes", "-keyout", "karr.key", "-out", "karr.crt", "-subj", f"/CN={HOST}"]
    subprocess.run(["openssl", "req", "-x509", *key], cwd=folder, check=True, capture_output=True)
    hashed = subprocess.check_output(["openssl", "passwd", "-6", LOGIN["password"]], text=True)
    (folder / "karr.htpasswd").write_text(f"{LOGIN['username']}:{hashed}")
    scratch = "".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    opening = "daemon off; master_process off; pid nginx.pid; events {}"
    (folder / "nginx.conf").write_text(f"{opening} http {{ access_log off; {scratch} {config} }}")
    with subprocess.Popen([program, "-p", folder, "-c", "nginx.conf", "-e", "errors"]) as process:
        try:
            wait_for(lambda: process.poll() is not None or (folder / "nginx.pid").exists())
            assert process.poll() is None, (folder / "errors").read_text()
            yield f"https://{HOST}:{port}"
        finally:
            process.terminate()


@pytest.mark.parametrize("host_header", ["$http_host", "$host"])
def test_people_log_in_over_tls_and_their_changes_carry_their_names(fleet, a, b, new_page, host_header):
    call(a, "ask", "Ship?", "--options", "yes,no")
    add_job(a)
    server = serve(b, *re.search(r"git karr-chain web (--allow-host .*)", GUIDE)[1].split())
    with nginx(fleet.root / "nginx", server, host_header) as address:
        stranger = new_page(ignore_https_errors=True, http_credentials=LOGIN | {"password": "wrong"})
        assert stranger.goto(address).status == 401
        page = new_page(ignore_https_errors=True, http_credentials=LOGIN, extra_http_headers={"X-Remote-User": "other"})
        page.goto(address)
        page.get_by_role("button", name="yes").click()
        expect(page.locator("#answered")).to_contain_text("approver answered yes")
        page.goto(f"{address}/jobs/report")
        page.get_by_role("button", name="Start now").click()
        arrived(page, "waiting")
        assert page.url.startswith(f"{address}/chains/report?id=") and server["token"] not in page.content()
        call(a, "chain")
        arrived(page, "done")
        server["process"].terminate()
        expect(page.locator("#age.old")).to_contain_text("The server does not answer")
    assert {row["action"] for row in call_json(a, "audit") if row["by"] == "approver"} == {"answer", "job start"}
