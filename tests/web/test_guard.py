"""Who may see and change what, on every route there is."""

import urllib.error
import urllib.request
from urllib.parse import urlencode

import pytest

from karr_foundation.web.guard import TOKEN_HEADER, Guard
from tests.support.command_line import call, call_json
from tests.support.fleet import shell
from tests.support.jobs import add_job
from tests.support.library import ask
from tests.support.web import TOKEN, serve

WITH_TOKEN = {TOKEN_HEADER: TOKEN}
VALUES = {"name": "private", "step_id": "one", "action": "pause", "number": 1, "filename": "style.css", "tree": "t"}


def routes(app):
    """The (method, address) of everything that the application answers."""
    urls = app.url_map.bind("localhost")
    for rule in app.url_map.iter_rules():
        values = {key: VALUES[key] for key in rule.arguments} | ({"name": "report"} if "jobs" in rule.rule else {})
        values |= {"action": "resume"} if "jobs" in rule.rule and "action" in values else {}
        for method in sorted(rule.methods - {"OPTIONS"}):
            yield method, urls.build(rule.endpoint, values, method=method)


@pytest.fixture
def forms(solo, site):
    """For each POST route, a form that would be carried out."""
    solo.plan(shell("one"), name="private")
    add_job(solo)
    call(solo, "pause", "--name", "report")
    call(solo, "job", "start", "report", "--queue")
    ask(solo, "A private matter?")
    web = site(solo)
    pages = map(web.get, ("/", "/jobs/report", "/jobs/report/resume", "/chains/private/pause"))
    found = {action: fields | {"answer": "yes"} for page in pages for action, fields in page.forms.items()}
    assert set(found) == {address for method, address in routes(web.app) if method == "POST"}
    return dict(sorted(found.items(), reverse=True))  # The waiting start is dropped before the job is started.


def test_a_stranger_sees_and_changes_nothing_on_any_route(solo, site, forms):
    web, before = site(solo), solo.refs()
    client = web.app.test_client()
    for headers in (
        {},
        {TOKEN_HEADER: TOKEN[:-1]},
        {TOKEN_HEADER: "é" * len(TOKEN)},
        WITH_TOKEN | {"Host": "other.example"},
        WITH_TOKEN | {"Host": "localhost.other.example"},
        WITH_TOKEN | {"Origin": "http://other.example"},
        WITH_TOKEN | {"Origin": "http://localhost:81"},
        WITH_TOKEN | {"Origin": "null"},
        WITH_TOKEN | {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "image"},
    ):
        for method, address in [*routes(web.app), ("GET", "/no-such-page"), ("GET", "/?token=wrong")]:
            response = client.open(address, method=method, headers=headers, data=forms.get(address))
            assert (response.status_code, response.mimetype) == (403, "text/plain"), (headers, method, address)
            assert not any(secret in f"{response.headers}{response.text}" for secret in ("private", TOKEN))
    assert solo.refs() == before


def test_a_form_needs_its_csrf_value_and_a_server_that_is_not_read_only(solo, site, forms):
    web, read_only = site(solo), site(solo, read_only=True)
    for action, fields in forms.items():
        before = solo.refs()
        for csrf in ([], "", TOKEN):
            assert web.client.post(action, data=fields | {"csrf": csrf}).status_code == 403
        assert "read-only" in (refused := read_only.client.post(action, data=fields)).text
        assert (refused.status_code, solo.refs()) == (403, before)
        assert web.client.post(action, data=fields).status_code == 303
        assert solo.refs() != before


def test_read_only_pages_offer_no_change(solo, site, forms):
    web = site(solo, read_only=True)
    pages = web.crawl()
    assert "/chains/private/steps/one" in pages
    assert not any(page.forms for page in pages.values())
    web.get("/chains/private/pause", 403)


def test_the_token_becomes_a_cookie_and_leaves_the_address(solo, site):
    client = site(solo, hosts=["Hub.example"]).app.test_client()
    options = {"base_url": "http://hub.example"}
    response = client.get(f"/agents?days=7&token={TOKEN}", **options)
    assert (response.status_code, response.location) == (303, "/agents?days=7")
    assert "HttpOnly" in response.headers["Set-Cookie"]
    page = client.get(response.location, **options)
    assert (page.status_code, page.headers["Cache-Control"], TOKEN in page.text) == (200, "no-store", False)
    assert "script-src 'self';" in page.headers["Content-Security-Policy"]


def test_the_redirect_that_sets_the_cookie_keeps_an_odd_path_on_this_server(solo, site):
    client = site(solo).app.test_client()
    for path in ("/%09/other.example", "/a%0Ab", "/a%3Fb"):
        assert client.get(f"{path}?token={TOKEN}").location == path


def test_the_user_header_says_who_acted(solo, site, forms):
    web, before = site(solo, user_header="X-User"), solo.refs()
    on_the_wire = "Zoë Kovà".encode().decode("latin-1")
    for action, fields in forms.items():
        assert web.client.post(action, data=fields).status_code == 403
    assert solo.refs() == before
    for action, fields in forms.items():
        assert web.client.post(action, data=fields, headers={"X-User": on_the_wire}).status_code == 303
    assert "paused by Zoë Kovà" in web.get("/chains/private").text
    assert "Zoë Kovà answered yes" in web.get("/questions").text
    assert call_json(solo, "history", "--name", "report")[0]["by"] == "Zoë Kovà"


@pytest.mark.parametrize(
    ("allowed", "host", "origin", "code"),
    [
        ("hub.example", "hub.example", "https://hub.example:8443", 303),
        ("hub.example", "hub.example:8443", "https://hub.example:8443", 303),
        ("hub.example:8443", "hub.example:8443", "https://hub.example:8443", 303),
        ("hub.example", "hub.example:8443", "https://hub.example:9000", 403),
        ("hub.example", "hub.example", "https://other.example:8443", 403),
    ],
)
def test_a_proxy_may_be_on_any_port_and_may_leave_that_out_of_the_host(solo, site, allowed, host, origin, code):
    ask(solo, "Go on?")
    web = site(solo, hosts=[allowed])
    page, headers = web.get("/"), {"Host": host, "Origin": origin}
    web.send(page, "/questions/1", 403, headers | {"Sec-Fetch-Site": "same-site"}, answer="yes")
    web.send(page, "/questions/1", code, headers, answer="yes")


def test_the_command_lines_flags_reach_the_guard(solo):
    call(solo, "ask", "Go on?")
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def answer(*options):
        started = serve(solo, *options)
        version = solo.document("refs/karr-foundation/questions/1/ask")["token"]
        form = urlencode({"csrf": Guard(started["token"]).csrf, "version": version, "answer": "yes"}).encode()
        headers = {TOKEN_HEADER: started["token"], "X-User": "approver"}
        direct.open(urllib.request.Request(f"http://127.0.0.1:{started['port']}/questions/1", form, headers)).close()

    with pytest.raises(urllib.error.HTTPError, match="403"):
        answer("--read-only")
    answer("--user-header", "X-User")
    assert solo.document("refs/karr-foundation/questions/1/answer")["answered_by"] == "approver"
