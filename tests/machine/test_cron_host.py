"""Finding the system's time zone."""

import importlib.resources
import zoneinfo

import pytest

from karr_foundation.machine.cron_host import system_timezone

ZONES = importlib.resources.files("tzdata") / "zoneinfo"


@pytest.fixture
def etc(tmp_path, monkeypatch):
    monkeypatch.setenv("TZ", "America/Lima")
    monkeypatch.setattr(zoneinfo, "TZPATH", (str(ZONES),))
    return tmp_path


def test_a_link_names_the_zone(etc):
    (etc / "localtime").symlink_to(ZONES / "Europe/Oslo")
    (etc / "timezone").write_text("Asia/Tokyo\n")
    assert system_timezone(etc) == "Europe/Oslo"


@pytest.mark.parametrize(("stated", "found"), [("Japan", "Japan"), ("Europe/Oslo", "Asia/Tokyo")])
def test_a_copy_is_known_by_its_bytes(etc, stated, found):
    (etc / "localtime").write_bytes((ZONES / "Asia/Tokyo").read_bytes())
    (etc / "timezone").write_text(f"{stated}\n")
    assert system_timezone(etc) == found


def test_no_file_means_utc_and_an_unknown_one_has_no_name(etc):
    assert system_timezone(etc) == "UTC"
    (etc / "localtime").write_bytes(b"TZif of our own")
    assert system_timezone(etc) is None
