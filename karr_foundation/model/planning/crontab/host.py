"""What the meaning of a crontab depends on, apart from its text."""

from collections.abc import Callable
from typing import NamedTuple


class Host(NamedTuple):
    """The machine whose cron reads the crontab, and on which the jobs are to run."""

    name: str
    user: str
    """The user who imports, and who is taken for the owner of a crontab without a user column."""
    timezone: str | None
    """The IANA name of the system's zone, or None if it has none that can be found."""
    is_debian: bool
    """Whether the cron here is Debian's. Any other is taken for cronie."""
    runuser: str
    """The path of `runuser`, which cron's default PATH does not lead to."""
    home_of: Callable[[str], str | None]
    """Gives a user's home directory, or None if there is no such user."""
    is_directory: Callable[[str], bool]
    is_program: Callable[[str, str], bool]
    """Says whether a name is that of a program in the given PATH."""

    @property
    def cron(self) -> str:
        """The name of this machine's cron, for messages."""
        return "Debian's cron" if self.is_debian else "cronie"
