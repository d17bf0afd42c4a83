"""Schedules whose times lie far from the test's own, so that none comes while it runs."""

import time

DAY = 86400


def daily_ten_minutes_ago():
    """Return a daily cron expression. A job that was added with a clock some days behind is then due, once."""
    then = time.gmtime(time.time() - 600)
    return f"{then.tm_min} {then.tm_hour} * * *"
