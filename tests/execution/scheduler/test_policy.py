"""What a tick does next, decided without git, a process or a clock."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from karr_foundation.execution.scheduler import policy
from karr_foundation.execution.scheduler.policy import (
    Activity,
    Collect,
    Decide,
    Linger,
    Pull,
    Send,
    Sleep,
    Stop,
    TickState,
    next_action,
)

START = TickState(jobs=3, claim_until=math.inf, pulled_at=100, active_at=100, reconsider_at=math.inf)
EXAMINED = START._replace(examined=True)


@pytest.mark.parametrize(
    ("state", "activity", "action"),
    [
        (START, Activity(), Decide(3)),
        (START, Activity(running=2), Decide(1)),
        (EXAMINED, Activity(), Stop()),
        (EXAMINED, Activity(running=1), Sleep(policy.IDLE)),
        (EXAMINED, Activity(running=1, unsent=True), Send()),
        (EXAMINED._replace(resend_at=105), Activity(running=1, unsent=True), Sleep(policy.IDLE)),
        (EXAMINED._replace(fresh=False), Activity(unsent=True), Pull()),
        (START._replace(pull_wanted=True), Activity(), Pull()),
        (START._replace(pull_wanted=True), Activity(running=1, finished=1), Collect()),
        (START._replace(reconsider_at=101), Activity(running=1), Decide(2, reconsider=True)),
        (START._replace(reconsider_at=101), Activity(running=3), Decide(0)),
        (START._replace(reconsider_at=101), Activity(), Decide(3)),
    ],
)
def test_the_next_action(state, activity, action):
    chosen = next_action(state, activity, 101)
    assert (type(chosen), chosen) == (type(action), action)


@pytest.mark.parametrize(
    ("state", "stopping"),
    [(START._replace(claim_until=101), False), (policy.after_trouble(START, "no network", 104), False), (START, True)],
)
def test_a_tick_that_may_not_claim_still_sees_its_steps_out(state, stopping):
    assert next_action(state, Activity(running=1, stopping=stopping), 101) == Decide(0)
    assert next_action(state, Activity(running=1, finished=1, stopping=stopping), 101) == Collect()
    assert next_action(state._replace(examined=True, fresh=False), Activity(stopping=stopping), 101) == Stop()


def test_a_signal_is_not_kept_waiting_by_a_pull():
    assert next_action(EXAMINED._replace(pull_wanted=True), Activity(stopping=True), 999) == Stop()


def test_results_wait_once_for_company_and_no_longer_than_a_write_is_worth():
    remote, half = policy.after_claims(START, 100, push_seconds=0.4), Activity(running=2, finished=1)
    assert isinstance(next_action(remote, half, 101), Linger) and next_action(remote, half, 101).seconds == 0.1
    assert next_action(policy.after_linger(remote), half, 101) == Collect()
    assert next_action(remote, Activity(running=2, finished=2), 101) == Collect()
    assert next_action(START, half, 101) == Linger(policy.LOCAL_LINGER)


def test_polls_thin_out_while_a_step_runs_but_never_stop():
    state, gaps = START, []
    for _ in range(40):
        due = policy.next_poll(state)
        assert next_action(state._replace(examined=True), Activity(running=1), due - 0.01) == Sleep(policy.IDLE)
        assert next_action(state, Activity(running=1), due) == Pull(max_age=due - state.pulled_at)
        gaps.append(due - state.pulled_at)
        state = policy.after_pull(state, due, worked=True)
    assert gaps == sorted(gaps) and (gaps[0], gaps[-1]) == (5, 30)
    assert sum(gaps[:4]) > 60, "a step of a minute costs at most three polls"


def test_an_outage_holds_up_claims_and_sends_until_a_pull_works_again():
    state, busy = policy.after_outage(START, "502", retry_at=104), Activity(running=1, unsent=True)
    assert next_action(state, busy, 101) == Decide(0)
    assert next_action(state._replace(examined=True, pull_wanted=True), busy, 103) == Sleep(policy.IDLE)
    assert next_action(state._replace(examined=True), Activity(unsent=True), 103) == Stop()
    assert next_action(state, busy, 104) == Pull()
    assert next_action(policy.after_pull(state, 104, worked=False), busy, 103) == Decide(0)
    back = policy.after_pull(state, 104, worked=True)
    assert next_action(back, busy, 104) == Decide(2)
    assert (back.failures, policy.after_claims(back, 104, 0.1).failures) == (1, 0)


def test_only_a_failed_try_lengthens_a_pause_so_failing_renewals_cannot_put_the_try_off():
    paused = policy.after_outage(START._replace(retries=True), "disk full", retry_at=104)
    again = policy.after_trouble(paused, "a renewal has failed", retry_at=160)
    assert (again.failures, next_action(again, Activity(running=1), 104)) == (1, Pull())
    tried = policy.after_outage(policy.before_pull(again), "disk full", retry_at=106)
    assert (tried.failures, policy.next_poll(tried)) == (2, 106)


@pytest.mark.parametrize(("retries", "slots"), [(True, 2), (False, 0)])
def test_only_a_worker_claims_again_after_trouble(retries, slots):
    state, busy = policy.after_trouble(START._replace(retries=retries), "refused", retry_at=104), Activity(running=1)
    assert next_action(state, busy, 101) == Decide(0)
    assert next_action(policy.after_pull(state, 104, worked=True), busy, 104) == Decide(slots)


def test_a_worker_regains_the_jobs_and_the_batch_that_it_gave_up():
    state = policy.after_refused_batch(policy.after_no_room(START._replace(retries=True), running=2))
    seen = [(state.jobs, state.batch)]
    for _ in range(3):
        state = policy.after_pull(state, 104, worked=True)
        seen.append((state.jobs, state.batch))
    assert seen == [(1, 1), (2, policy.BATCH), (3, policy.BATCH), (3, policy.BATCH)]


def test_a_failed_send_is_not_hastened_by_new_results():
    failed = policy.after_send(policy.after_trouble(START, "down", 104), 100, lease=300, worked=False)
    assert policy.after_collect(failed, 101).resend_at == 110


@pytest.mark.parametrize(("push_seconds", "resend_at"), [(0.05, 0), (0, 100 + policy.IDLE)])
def test_a_result_leaves_for_a_remote_at_once_and_only_a_local_log_waits(push_seconds, resend_at):
    sent = policy.after_send(policy.after_claims(START, 100, push_seconds), 100, lease=300, worked=True)
    assert policy.after_collect(sent, 100).resend_at == resend_at


@given(st.integers(1, 4), st.lists(st.floats(0, 90), max_size=8), st.booleans())
def test_a_simulated_tick_runs_every_step_within_its_jobs_and_ends_on_a_fresh_view(jobs, lengths, pulls_work):
    state, now, waiting, ends, unsent = START._replace(jobs=jobs), 100.0, list(lengths), [], False
    for _ in range(20_000):
        action = next_action(state, Activity(len(ends), sum(end <= now for end in ends), unsent), now)
        match action:
            case Stop():
                break
            case Decide(slots):
                started, waiting = waiting[:slots], waiting[slots:]
                state = policy.after_picking(state, action, now, found=bool(started), pull_wanted=False)
                if started:
                    ends, unsent = ends + [now + length for length in started], False
                    state = policy.after_claims(state, now, 0.05)
            case Linger(seconds):
                now, state = now + seconds, policy.after_linger(state)
            case Collect():
                ends, unsent, state = [end for end in ends if end > now], True, policy.after_collect(state, now)
            case Pull():
                state = policy.after_pull(
                    state if pulls_work else policy.after_trouble(state, "x", now), now, worked=pulls_work
                )
            case Send():
                unsent, state = False, policy.after_send(state, now, 300, worked=True)
            case Sleep(seconds):
                now, state = min([now + seconds, *ends]), policy.after_sleep(state)
        assert len(ends) <= jobs
    assert action == Stop() and ends == []
    assert state.trouble or (waiting == [] and state.fresh)


def test_a_worker_that_is_called_while_a_step_runs_pulls_once_and_then_decides():
    called = policy.with_poll(EXAMINED, 0)
    assert next_action(called, Activity(running=1), 101) == Pull(max_age=1)
    assert next_action(policy.after_pull(called, 102, worked=True), Activity(running=1), 102) == Decide(2)
