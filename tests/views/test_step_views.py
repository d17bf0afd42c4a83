"""What every front end is told about a step."""

from karr_foundation.api.access import actor_on
from karr_foundation.views.steps import step_views
from tests.support.fleet import shell
from tests.support.library import tick


def views_of(store, **options):
    store.hub.reload()
    chain = store.hub.chain("")
    views = step_views(actor_on(store.hub).machine, chain, list(chain.steps.values()), **options)
    return {view.step.id: view for view in views}


def test_a_view_has_the_words_of_both_the_listing_and_the_page(solo, stores):
    solo.plan(shell("bad", "false"), shell("after", needs="bad"), {"id": "ok", "ask": "Go?"})
    tick(solo)
    assert {id: (view.word, view.badge) for id, view in views_of(stores(solo)).items()} == {
        "bad": ("failed", "failed"),
        "after": ("pending", "blocked"),
        "ok": ("pending", "asking"),
    }


def test_a_view_without_probing_looks_at_no_lock(solo, stores, held):
    solo.plan(held.step("first", repo="."), shell("second", repo="."))
    held.start(solo)
    assert "is locked" in views_of(stores(solo))["second"].reason.text
    assert views_of(stores(solo), probing=False)["second"].reason.text == "ready; waits for a tick"
    held.release()
