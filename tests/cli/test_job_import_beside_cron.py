"""Imported jobs leave the same files as a real cron does with their crontab."""

import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from karr_foundation.errors import InvalidDocument
from tests.support.command_line import call_json
from tests.support.cron import HOMES, PrivateHost, why_no_cron
from tests.support.crontabs import imported
from tests.support.fleet import finish, wait_for

pytestmark = pytest.mark.skipif(bool(why_no_cron()), reason=why_no_cron() or "")

# Every step gets the KARR_ variables and an empty PROMPT on top of its own.
SURROUNDINGS = "{ env | grep -v -e ^KARR_ -e '^PROMPT=$' | sort; pwd; id; umask; cat; }"

OWN = rf"""# m h  dom mon dow   command
LANG=C.UTF-8
MAILTO=""
* * * * * {SURROUNDINGS} > defaults
PATH=/usr/local/bin:/usr/bin:/bin:$HOME/bin
GREETING = "  hello,  world"
SINGLE='it is "so" '
LITERAL=$HOME/~ `id` # no comment
NUMBER=010
PROMPT=mine
ON=no
EMPTY=''
LOGNAME=somebody
	*	*	*	*	*	{SURROUNDINGS} > variables
* * * * * bin/tool "$GREETING" $GREETING '$ON' ~ a\ b "é: #x" b*n > "sub dir/quoting"
* * * * * cd 'sub dir' && ../bin/tool "$PWD" > ../relative # a comment
* * * * * printf '\%s|' 100\% 'a\\b' 'c\d' 'e\\\%f' > escapes
* * * * * cat > input %it's "$HOME"%%50\% `id`%a\\b\\%c%EOF%É
* * * * * cat > input-ended%one%
* * * * * cat > input-open%one%\
* * * * * (read a; read b; echo "$b $a") > input-read # why not%first%second
* * * * * echo > backslash a\
* * * * * false; echo "$UNSET went on" > lenient
SHELL=/bin/bash
GREETING=changed
* * * * * [[ -n $BASH_VERSION ]] && echo {{a,b}}"$GREETING" &> bash; false | true; echo "$? $UNSET" >> bash
* * * * * {SURROUNDINGS} > bash-surroundings
* * * * * tr a-z A-Z < <(cat) > 'bash-input'%shout
SHELL=/bin/sh
HOME={HOMES}/root/sub dir
* * * * * {SURROUNDINGS} > moved
"""

SYSTEM = rf"""LANG=C.UTF-8
MAILTO=""
WORDS="it's  $two"
* * * * * root {SURROUNDINGS} > system
* * * * * ada {SURROUNDINGS} > surroundings
* * * * *	ada	bin/tool "$WORDS" 'a b' ~ 5\% > "sub dir/quoting"; cat > input%for 'ada'%$HOME
SHELL=/bin/bash
HOME={HOMES}/ada/sub dir
* * * * * ada echo {{1..3}} ~ "$PWD" "$LOGNAME" "$SHELL" &> bash
"""

EXPECTED = {
    *(f"root/{name}" for name in "defaults variables relative escapes backslash lenient system".split()),
    *(f"root/{name}" for name in "input input-ended input-open input-read bash bash-surroundings bash-input".split()),
    *("root/sub dir/quoting", "root/sub dir/moved"),
    *("ada/surroundings", "ada/input", "ada/sub dir/quoting", "ada/sub dir/bash"),
}


def run_jobs(machine, files):
    """Have a worker run each job of these files once, and return when all are done."""
    count = sum(len(machine.json("job", "add", file)) for file in files)
    worker = machine.start("work", "--quiet")

    def states():
        return [row["state"] for job in call_json(machine, "job", "list") for row in job["machines"]]

    # The schedule is cron's, so all jobs start in the same minute. The worker must be gone before the next.
    wait_for(lambda: {*states()} - {"never run"})
    wait_for(lambda: states() == ["done"] * count)
    worker.terminate()
    finish(worker, 128 + signal.SIGTERM)


def test_the_jobs_leave_the_same_files_as_cron(solo, tmp_path):
    by_jobs, by_cron = PrivateHost(tmp_path / "jobs"), PrivateHost(tmp_path / "cron")
    solo.configure(machine="web1")
    solo.program = by_jobs.program()
    for name, crontab, options in (("own.yml", OWN, ()), ("system.yml", SYSTEM, ("--system",))):
        (tmp_path / name).write_text(solo.run("job", "import", *options, stdin=crontab).stdout, encoding="utf-8")

    with ThreadPoolExecutor() as pool:  # Both wait for the next minute.
        cron = pool.submit(by_cron.run_cron, OWN, SYSTEM, EXPECTED)
        run_jobs(solo, [tmp_path / "own.yml", tmp_path / "system.yml"])
        cron.result()

    files = by_cron.files()
    assert files.keys() == EXPECTED
    assert by_jobs.files() == files
    assert files["root/input"][-1].decode() == 'it\'s "$HOME"\n\n50% `id`\na\\\\b\\%c\nEOF\nÉ\n'
    assert (
        f"\n{HOMES}/ada\nuid=4242(ada) gid=4242(ada) groups=4242(ada),4243(team)\n".encode()
        in (files["ada/surroundings"][-1])
    )


LINES = [
    *(f"{times} true" for times in ("0 0 0 * *", "0 0 * 0 *", "60 * * * *", "0 0 * * 8", "0-70/50 * * * *")),
    *(f"{times} true" for times in ("5/10 * * * *", "*/0 * * * *", "1, * * * *", "0 0 L * *", "0 0 * * 5L")),
    *(f"{times} true" for times in ("0 0 ? * *", "0 0 * * monday", "@DAILY", "@never", "0 0 * * * *")),
    *(f"{times} true" for times in ("0 0 * * 7", "0 0 * JAN-mar Mon,fri", "*/90 * * * *", "0 0 30 2 *", "@reboot")),
    *('A="x', 'A="x" y', "A B=1", "export A=1", 'A = "x"', '"A B"=1', "A=b c", "words"),
    *(f"* * * * * : {'x' * size}" for size in (996, 997)),
]


@pytest.mark.parametrize("line", LINES, ids=lambda line: f"{line[:30]}-{len(line)}")
def test_a_line_is_refused_if_cron_refuses_it(line, tmp_path):
    (tmp_path / "crontab").write_text(f"{line}\n")
    only_checked = subprocess.run(["crontab", "-n", tmp_path / "crontab"], capture_output=True)
    try:
        refused = not imported(f"{line}\n")
    except InvalidDocument:
        refused = True
    assert refused == bool(only_checked.returncode)
