"""Steps laid out in time, with no repository."""

from karr_foundation.model.chain import Chain, Header
from karr_foundation.model.progress import Progress
from karr_foundation.model.step import Claim, Result, Step
from karr_foundation.views.timeline import Timeline
from tests.support.jobs import NOON, stamp


def ran(id, start, seconds=None, machine="m", needs=()):
    """A step that began `start` seconds after noon. Without `seconds` it still runs."""
    return Step(
        id=id,
        kind="shell",
        listed_needs=needs,
        state="running" if seconds is None else "done",
        started=stamp(NOON + start),
        claim=Claim(token=id, host="host", machine=machine),
        result=Result(seconds=seconds),
    )


def laid_out(*steps, now=100):
    by_id = {step.id: step for step in steps}
    return Timeline.of(Chain("", Header(id="c"), by_id, {}, Progress.of(by_id)), steps, NOON + now)


def bars(timeline):
    return {bar.step.id: (bar.start, bar.length, bar.row) for lane in timeline.lanes for bar in lane.bars}


def test_steps_that_have_not_run_take_no_room():
    assert laid_out(Step(id="one", kind="shell", state="pending")) == ((), 0, None)


def test_each_machine_has_a_lane_and_steps_that_overlap_have_rows():
    timeline = laid_out(
        ran("a", 0, 50, "m10"), ran("b", 25, 25, "m10"), ran("c", 50, 10, "m10"), ran("d", 50, None, "m2")
    )
    assert ([(lane.machine, lane.rows) for lane in timeline.lanes], timeline.seconds) == ([("m2", 1), ("m10", 2)], 100)
    assert bars(timeline) == {"a": (0, 0.5, 0), "b": (0.25, 0.25, 1), "c": (0.5, 0.1, 0), "d": (0.5, 0.5, 0)}


def test_a_step_follows_its_need_within_one_second():
    assert bars(laid_out(ran("a", 0, 0.5), ran("b", 0, 0.5, needs=("a",)))) == {"a": (0, 0.5, 0), "b": (0.5, 0.5, 0)}


def test_a_clock_that_is_ahead_gives_no_negative_length():
    assert bars(laid_out(ran("a", 500))) == {"a": (0, 0, 0)}


def test_a_lane_has_at_most_eight_rows():
    (lane,) = laid_out(*(ran(f"s{n}", 0, 10) for n in range(20))).lanes
    assert (lane.rows, len(lane.bars)) == (8, 20)
