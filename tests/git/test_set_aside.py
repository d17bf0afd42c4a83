"""What is set aside leaves time for other work, however slow the remote is to refuse it."""

import time

import pytest

from karr_foundation.git.set_aside import SetAside


@pytest.mark.parametrize(("took", "least", "most"), [(0, 0.75, 1.25), (4, 20, 20), (100, 60, 60)])
def test_the_pause_grows_with_the_time_that_the_try_took(monkeypatch, took, least, most):
    monkeypatch.setattr(time, "monotonic", lambda: 1000)
    aside = SetAside()
    aside.add("job", "locked", began=1000 - took)
    assert least <= aside.wait("job") <= most
