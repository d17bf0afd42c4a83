"""A machine's logs stay within their budget, their age and six volumes, and a reader knows where each one lies."""

import random

import pytest

from karr_foundation.model.running.log_volumes import MOST_VOLUMES, Log, arranged, volume_for

DAY, KB = 86400, 1000


def log(name, at, size=10 * KB, chain=None, generation=0, lasts=0):
    return Log(f"{name}{at}", name, chain or f"{name}-{at}", at, at + lasts, size, generation)


def kept(volumes):
    return [one for logs in volumes.values() for one in logs]


def one_by_one(logs, budget):
    volumes = {}
    for one in logs:
        volumes = arranged(volumes, [one], budget, one.ended, {})
    return volumes


@pytest.mark.parametrize("budget", [600 * KB, 5000 * KB, 10**9])
@pytest.mark.parametrize("seed", range(3))
def test_forty_days_of_frequent_rare_and_long_steps(seed, budget):
    rng, volumes, latest, rewrites = random.Random(seed), {}, {}, 0
    logs = [log("often", at, rng.randrange(9, 60) * KB) for at in range(DAY, 41 * DAY, 5400)]
    logs += [log("nightly", at + 7, 100 * KB, lasts=rng.randrange(DAY // 2)) for at in range(DAY, 41 * DAY, DAY)]
    logs += [log("weekly", at + 9, 100 * KB, lasts=5 * DAY) for at in range(DAY, 35 * DAY, 7 * DAY)]
    for new in sorted(logs, key=lambda one: one.ended):
        before, now, latest[new.name] = volumes, new.ended, new
        volumes = arranged(volumes, [new], budget, now, {})
        assert len(volumes) <= MOST_VOLUMES and sum(one.size for one in kept(volumes)) <= budget
        assert all(volume_for(volumes, one.started) == start for start in volumes for one in volumes[start])
        assert all(now - one.ended < 18 * DAY for one in kept(volumes))
        assert {one for one in latest.values() if now - one.ended < 14 * DAY} <= {*kept(volumes)}
        if budget == 10**9:
            assert {one for one in kept(before) if now - one.ended < 14 * DAY} <= {*kept(volumes)}
        rewrites += bool({*kept(before)} - {*kept(volumes)})
        assert arranged(volumes, [], budget, now, {}) == volumes
    assert rewrites < len(logs) / (2 if budget < 1000 * KB else 20)


def test_every_log_of_a_names_latest_chain_outlives_a_frequent_job():
    night = [log("nightly", at, chain="tonight") for at in (2, 3)]
    volumes = one_by_one([log("nightly", 1), *night, *(log("often", at) for at in range(10, 99))], 100 * KB)
    assert [one for one in kept(volumes) if one.name == "nightly"] == night


def test_a_run_under_a_wrong_clock_does_not_take_the_place_of_the_true_latest_one():
    volumes = {1: [latest := log("rare", 1)], DAY: [log("rare", DAY)]}
    for at in range(2, 40):
        volumes = arranged(volumes, [log("often", at)], 100 * KB, at, {})
    assert latest in kept(volumes)


def test_if_the_latest_chains_alone_are_too_much_the_largest_name_gives_way():
    rare, cards = log("rare", 1), [log("drain", at, chain="tonight") for at in range(2, 30)]
    assert kept(one_by_one([rare, *cards], 50 * KB)) == [rare, *cards[-4:]]


def test_a_log_that_is_larger_than_the_budget_pushes_nothing_out():
    small = [log("often", at) for at in (1, 2)]
    assert kept(one_by_one([*small, log("huge", 3, 101 * KB)], 100 * KB)) == small


def test_logs_of_one_second_share_a_volume_and_still_keep_to_the_budget():
    logs = [log("often", 5, chain=str(number))._replace(token=str(number)) for number in range(30)]
    volumes = one_by_one(logs, 100 * KB)
    assert list(volumes) == [5] and 5 <= len(volumes[5]) <= 10 and volumes[5][-1] == logs[-1]


def test_forgetting_takes_only_what_began_before_it_under_that_name():
    old, other, new = log("leak", 1), log("other", 2), log("leak", 3, generation=7)
    assert kept(arranged({1: [old, other]}, [new, log("leak", 4)], 10**9, 5, {"leak": 7})) == [other, new]
