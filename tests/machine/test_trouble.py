"""The ticks of one clone share what they know of its trouble. Each `Trouble` here stands for another tick."""

from karr_foundation.machine.trouble import Trouble


def test_a_push_of_one_tick_shows_the_next_that_the_machine_can_push(tmp_path):
    Trouble(tmp_path).failed("an outage", patience=300)
    assert Trouble(tmp_path).may_block_pushes()
    Trouble(tmp_path).pushed()
    assert not Trouble(tmp_path).may_block_pushes()
    assert Trouble(tmp_path).current().why == "an outage"


def test_a_failure_of_one_tick_outweighs_the_earlier_push_of_another(tmp_path):
    busy = Trouble(tmp_path)
    busy.failed("an outage", patience=300)
    busy.pushed()
    Trouble(tmp_path).failed("the next outage", patience=300)
    assert busy.may_block_pushes()


def test_no_file_stays_once_the_trouble_has_passed(tmp_path):
    trouble = Trouble(tmp_path)
    trouble.failed("an outage", patience=0)
    trouble.pushed()
    trouble.passed()
    trouble.pushed()
    assert not list(tmp_path.glob("trouble*"))
