"""A machine's connection to the remote, which a test can break. Real git runs at both ends."""

import shlex

from tests.support.fleet import script

# In stateless mode, receive-pack says hello and takes the push in two runs, so the reply can go astray alone.
_RECEIVE = """
[ ! -e "$wire/cut" ] && [ ! -e "$wire/no-pushes" ] || exit 1
hello() { git receive-pack --stateless-rpc --advertise-refs "$1"; }
take() { git receive-pack --stateless-rpc "$1" >/dev/null 2>&1; }
hold() { i=0; while [ -e "$wire/held" ] && [ $((i+=1)) -lt 2400 ]; do sleep 0.05; done; }
if [ -e "$wire/next" ] && mv "$wire/next" "$wire/next.$$" 2>/dev/null; then
    . "$wire/next.$$"
fi
exec git receive-pack "$1"
"""


class Wire:
    """Routes a machine's fetches and pushes through scripts that can fail on demand."""

    def __init__(self, machine):
        self.folder = machine.path.with_name(f"{machine.path.name}-wire")
        opening = f"wire={shlex.quote(str(self.folder))}"
        upload = '[ ! -e "$wire/cut" ] && exec git upload-pack "$1"; echo >>"$wire/refused"; exit 1'
        for name, body in (("receivepack", _RECEIVE), ("uploadpack", upload)):
            program = script(self.folder / name, f"{opening}\n{body}")
            machine.git("config", f"remote.origin.{name}", shlex.quote(str(program)))

    @property
    def holding(self):
        """Whether a push has been caught by `hang_push`, `hang_reply` or `delay_push`."""
        return (self.folder / "held").exists()

    @property
    def armed(self):
        """Whether a fault still waits for its push."""
        return (self.folder / "next").exists()

    @property
    def refused_fetches(self):
        path = self.folder / "refused"
        return path.stat().st_size if path.exists() else 0

    def cut(self):
        """Fail every fetch and push until `reconnect` or `mend`."""
        (self.folder / "cut").touch()

    def cut_pushes(self):
        """Fail every push until `mend`."""
        (self.folder / "no-pushes").touch()

    def reconnect(self):
        (self.folder / "cut").unlink(missing_ok=True)

    def mend(self):
        """Undo every fault, and let a held push go on."""
        for name in ("cut-to-come", "cut", "no-pushes", "next", "held"):
            (self.folder / name).unlink(missing_ok=True)

    def lose_reply(self, *, then_cut=False):
        """The next push lands, and git reports a failure. The cut is a rename, so that it cannot follow a `mend`."""
        if then_cut:
            (self.folder / "cut-to-come").touch()
        cut = 'mv "$wire/cut-to-come" "$wire/cut" 2>/dev/null; ' * then_cut
        self._next(f'hello "$1"; take "$1"; {cut}exit 1')

    def delay_push(self, seconds=None):
        """The next push is reported as failed, and lands that much later, or at `mend`."""
        wait = f"sleep {seconds}" if seconds else "hold"
        mark = "" if seconds else ': >"$wire/held"; '
        self._next(f'{mark}hello "$1"; exec 3<&0; ({wait}; take "$1" <&3) >/dev/null 2>&1 & exit 1')

    def hang_push(self):
        """The next push gets no answer until `mend`, and then goes through."""
        self._next(': >"$wire/held"; hold')

    def hang_reply(self):
        """The next push lands, and its reply never comes."""
        self._next('hello "$1"; take "$1"; : >"$wire/held"; hold; exit 1')

    def _next(self, text):
        (self.folder / "draft").write_text(text + "\n")
        (self.folder / "draft").replace(self.folder / "next")
