"""Headless Chromium, and what its tests ask of a page."""

import contextlib
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.fleet import PATIENCE

HOST = "karr.example.org"
"""The browser finds this name on loopback."""

PHONE, DESKTOP = {"width": 360, "height": 640}, {"width": 1280, "height": 800}

expect.set_options(timeout=PATIENCE * 1000)


@contextlib.contextmanager
def chromium():
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    flags = ["--no-proxy-server", f"--host-resolver-rules=MAP {HOST} 127.0.0.1"]
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program, args=flags) as browser:
        yield browser


def arrived(page, heading):
    """Wait for the page with that heading, which must fit the screen."""
    expect(page.locator("h1")).to_contain_text(heading)
    page.wait_for_load_state()
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"], page.url


def refreshed(page):
    """Wait until the page has fetched itself anew and has used that, which its next request shows."""
    for _ in range(2):
        with page.expect_request(lambda request: request.resource_type == "fetch"):
            pass


def tab_to(page, target):
    """Press Tab until the focus is on an element."""
    for _ in range(200):
        page.keyboard.press("Tab")
        if target.evaluate("element => element === document.activeElement"):
            return
    raise AssertionError(f"the keyboard does not reach {target}")


def open_by_keyboard(page, target):
    tab_to(page, target)
    with page.expect_navigation():
        page.keyboard.press("Enter")
