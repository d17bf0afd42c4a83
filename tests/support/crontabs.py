"""Imports crontabs on a host that is only described."""

from karr_foundation.model.planning.crontab import conversion
from karr_foundation.model.planning.crontab.host import Host

HOMES = {"root": "/root", "ada": "/home/ada", "nobody": "/nonexistent", "mail": "/var/mail", "backup": "/var/backups"}
HOST = Host(
    name="web1",
    user="ada",
    timezone="Europe/Berlin",
    is_debian=True,
    runuser="/usr/sbin/runuser",
    home_of=HOMES.get,
    is_directory={"/root", "/home/ada", "/var/mail", "/srv/app"}.__contains__,
    is_program=lambda name, path: name in ("true", "cat", "date", "mail", "git"),
)


def imported(text, *, system=False, file_name="", **host):
    """The import of a crontab named `tab`. Other keywords change the host."""
    content = text if isinstance(text, bytes) else text.encode()
    return conversion.converted(conversion.Crontab(content, "tab", file_name, system), HOST._replace(**host))
