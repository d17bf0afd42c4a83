"""The connections of a fault run's machines."""

import shlex

from tests.support.fleet import script
from tests.support.servers import Failure
from tests.support.wire import Wire

ROOM = "ulimit -S -f unlimited"
"""Shell text for whatever a machine starts that does not write to that machine's disk."""

# Each ref comes from one of two moments within the fetch, as when the remote lists its refs during other pushes.
_TEAR = """
[ -e "$wire/torn" ] && [ ! -e "$wire/cut" ] || exec "$wire/uploadpack" "$1"
view=$(mktemp -d "$wire/view.XXXXXX"); trap 'rm -rf "$view"' EXIT
list() { git -C "$1" for-each-ref --format='%(refname) %(objectname)'; }
list "$1" >"$view/early" && git init --quiet --bare "$view" && sleep 0.7 && list "$1" >"$view/late" || exit 1
echo "$1/objects" >"$view/objects/info/alternates"
mix='BEGIN { srand(seed) } !($1 in late) { late[$1] = rand() < 0.5 }
    late[$1] == (FILENAME ~ /late$/) { print "create", $0 }'
awk -v seed=$$ "$mix" "$view/early" "$view/late" | git -C "$view" update-ref --stdin && git upload-pack "$view"
"""


class FileWire(Wire):
    """A `Wire` that can also refuse a push and tear fetches, and whose far end has a disk of its own."""

    def __init__(self, machine):
        super().__init__(machine)
        script(self.folder / "refusing/pre-receive", "echo over quota >&2; exit 1")
        script(self.folder / "tearing", f"wire={shlex.quote(str(self.folder))}{_TEAR}")
        for name, program in (("receivepack", "receivepack"), ("uploadpack", "tearing")):
            machine.git("config", f"remote.origin.{name}", f"{ROOM}; {shlex.quote(str(self.folder / program))}")

    def refuse_push(self):
        """A hook turns down the next push."""
        self._next('exec git -c core.hooksPath="$wire/refusing" receive-pack "$1"')

    def tear(self):
        """Tear every fetch until `stop_tearing`."""
        (self.folder / "torn").touch()

    def stop_tearing(self):
        (self.folder / "torn").unlink(missing_ok=True)


class HttpWire:
    """What a `Wire` does, for a machine that reaches the remote through an HTTP server."""

    armed = False

    def __init__(self, server):
        self.throttled = self._is_cut = self._pushes_are_cut = False
        server.rule = self._judge

    def cut(self):
        self._is_cut = True

    def cut_pushes(self):
        self._pushes_are_cut = True

    def reconnect(self):
        self._is_cut = False

    def mend(self):
        self.throttled = self._is_cut = self._pushes_are_cut = False

    def _judge(self, request):
        if self._is_cut:
            return Failure(503)
        if self._pushes_are_cut and not request.fetches:
            return Failure(400)
        return Failure(429, applied=bool(request.updates)) if self.throttled else None
