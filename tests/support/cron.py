"""Debian's cron in a mount namespace of its own, where it sees only a test's users and crontabs."""

import os
import shlex
import subprocess

from tests.support.fleet import PATIENCE, PROGRAM, script, wait_for

CRON = "/usr/sbin/cron"
HOMES = "/run/homes"
USERS = {"root": 0, "ada": 4242}


def why_no_cron():
    """Why a private cron cannot run here, or None if it can."""
    if os.geteuid() != 0 or not (os.path.exists(CRON) and os.path.exists("/etc/debian_version")):
        return "needs root and Debian's cron"
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        return "needs the right to make a mount namespace"
    return None


class PrivateHost:
    """A view of this machine with other users and crontabs. Each view has its own homes, under the same paths."""

    def __init__(self, root):
        self.root, self.homes = root, root / "homes"
        for folder in ("cron.d", "spool/crontabs"):
            (root / folder).mkdir(parents=True)
        for user, number in USERS.items():
            (self.homes / user / "sub dir").mkdir(parents=True)
            script(self.homes / user / "bin/tool", 'printf "[%s]" "$0" "$@"')
            for path in (self.homes / user, self.homes / user / "sub dir"):
                os.chown(path, number, number)
        (self.homes / "root/.gitconfig").write_text("[user]\nname = Tester\nemail = tester@example.org\n")
        (root / "passwd").write_text("".join(f"{u}:*:{n}:{n}::{HOMES}/{u}:/bin/false\n" for u, n in USERS.items()))
        (root / "group").write_text("root:*:0:\nada:*:4242:\nteam:*:4243:ada\n")
        (root / "crontab").touch()
        # The machine's own rules would add its /etc/environment and its locale.
        (root / "pam").write_text(
            "".join(f"{kind} required pam_permit.so\n" for kind in ("auth", "account", "session"))
        )
        self._given = set(self.homes.rglob("*"))

    def program(self):
        """The path of a `git-karr-chain` that runs in this view, with as few variables as a service has."""
        variables = f'HOME={HOMES}/root PATH="$PATH" LANG=C.UTF-8 KARR_CONFIG="$KARR_CONFIG"'
        return str(self._launcher("program", f'{variables} {shlex.quote(PROGRAM)} "$@"'))

    def run_cron(self, own, system, expected):
        """Let cron run root's crontab and one in cron.d, until the `expected` files are there and all has ended."""
        for path, text in (("spool/crontabs/root", own), ("cron.d/test", system)):
            (self.root / path).write_text(text, encoding="utf-8")
            (self.root / path).chmod(0o600)
        daemon = subprocess.Popen([self._launcher("daemon", f"{CRON} -f -L 0")], stdin=subprocess.DEVNULL)
        try:
            wait_for(lambda: daemon.poll() is not None or expected <= self.files().keys())
            assert daemon.poll() is None, "cron has ended"
            children = ["ps", "-o", "pid=", "--ppid", str(daemon.pid)]
            wait_for(lambda: not subprocess.run(children, capture_output=True).stdout)
        finally:
            daemon.terminate()
            daemon.wait(PATIENCE)

    def files(self):
        """The owner, mode and bytes of each file that has come into the homes, but for hidden ones."""
        paths = {str(path.relative_to(self.homes)): path for path in set(self.homes.rglob("*")) - self._given}
        return {
            name: (path.stat().st_uid, path.stat().st_gid, path.stat().st_mode, path.read_bytes())
            for name, path in paths.items()
            if "/." not in name and path.is_file()
        }

    def _launcher(self, name, command):
        """Write a script that enters this view and becomes the command. If any mount fails, nothing is started."""
        binds = {
            "homes": HOMES,
            "spool": "/var/spool/cron",
            "cron.d": "/etc/cron.d",
            "crontab": "/etc/crontab",
            "passwd": "/etc/passwd",
            "group": "/etc/group",
            "pam": "/etc/pam.d/cron",
        }
        steps = ["umask 022", "mount -n -t tmpfs none /run", f"mkdir {HOMES}"]
        steps += [shlex.join(["mount", "-n", "--bind", str(self.root / own), place]) for own, place in binds.items()]
        inside = shlex.quote("\n".join([*steps, f"exec env -i {command}"]))
        return script(self.root / name, f'exec unshare --mount --propagation private sh -ec {inside} sh "$@"')
