"""A Hub's snapshots stay true, and its memory stays flat, however long its process lives."""

import gc
import tracemalloc

from karr_foundation import ChainStore, Questions
from tests.support.fleet import shell
from tests.support.hubs import set_step_fields


def test_a_snapshot_stays_as_it_was_while_the_chain_moves_on(solo, stores):
    store = stores(solo)
    first = store.write_chain([shell("a"), shell("b", needs="a")])
    before = store.hub.chain("")
    set_step_fields(store, "a", state="done")
    middle = store.hub.chain("")
    store.write_chain([shell("c")])
    seen = [(chain.id == first, chain.counts()["done"], list(chain.progress.ready)) for chain in (before, middle)]
    assert seen == [(True, 0, ["a"]), (True, 1, ["b"])]
    assert list(store.hub.chain("").steps) == ["c"]


def test_chains_and_questions_that_have_come_and_gone_leave_nothing_in_memory(solo, stores):
    hub = stores(solo).hub
    questions = Questions(hub)

    def memory_after(numbers):
        for number in numbers:
            store = ChainStore(hub, name=f"chain-{number}")
            store.write_chain([shell(f"step-{number}-{step}", "#" * 20_000) for step in range(4)])
            assert len(hub.live_chains()[0].steps) == 4
            questions.delete_question(questions.ask("?" * 20_000))
            store.clear_chain()
        assert hub.live_chains() == hub.mailbox.all() == []
        gc.collect()
        # The table of a bounded cache doubles at moments that depend on earlier tests. What it holds still counts.
        but_tables = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(False, "*/recent.py")])
        return sum(trace.size for trace in but_tables.traces)

    tracemalloc.start()
    try:
        warm = memory_after(range(20))
        assert memory_after(range(20, 45)) - warm < 25 * 20_000 / 2
    finally:
        tracemalloc.stop()
