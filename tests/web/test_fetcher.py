"""Fetches in the background."""

import threading

from karr_foundation import Git
from karr_foundation.errors import KarrError
from karr_foundation.hub.hub import Hub
from karr_foundation.web.fetcher import Fetchers
from tests.support.fleet import PATIENCE, wait_for


def test_a_fetch_that_hangs_is_begun_once_however_many_are_asked_for(solo):
    fetchers, release, begun = Fetchers(2, lambda: Hub(Git(solo.path))), threading.Event(), []
    keys, asked = list(range(5)), []
    for key in keys * 3:
        asked.append(fetchers.of(key))
        asked[-1].ask(lambda hub, key=key: (begun.append(key), release.wait(PATIENCE)), every=0, wait=0)
    release.set()
    wait_for(lambda: not any(fetcher.last.is_under_way for fetcher in asked))
    assert sorted(begun) == keys


def test_a_failure_keeps_the_last_result_and_its_time(solo):
    def fail(hub):
        raise KarrError("no route")

    fetcher = Fetchers(1, lambda: Hub(Git(solo.path))).of("key")
    good = fetcher.ask(lambda hub: "result", every=0, wait=PATIENCE)
    assert fetcher.ask(fail, every=3600, wait=PATIENCE) == good
    bad = fetcher.ask(fail, every=0, wait=PATIENCE)
    assert (bad.value, bad.at, bad.trouble) == ("result", good.at, "no route")
