"""What a crontab becomes."""

import itertools
import re
import subprocess

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from karr_foundation.documents import reader
from karr_foundation.errors import InvalidDocument, KarrError
from karr_foundation.model.planning import job_checks
from karr_foundation.model.planning.crontab import commands, layout, users
from karr_foundation.model.planning.crontab.commands import Call
from karr_foundation.model.schedule import Schedule
from tests.support.crontabs import HOST, imported
from tests.support.fleet import ROOT


def faults(text, **options):
    with pytest.raises(InvalidDocument) as refusal:
        imported(text, **options)
    return refusal.value.problems


def names(text, **options):
    return [job.name for job in imported(text, **options).jobs]


def warnings_of_job_add(result):
    """Read the printed file back as `job add` does. It must hold the same as --json, and print harmlessly."""
    text = layout.text(result, "tab")
    assert text.replace("\n", "").replace("\t", "").isprintable()
    document = reader.parse(text.encode(), "jobs.yml")
    assert document.value == layout.document(result)
    return [warning for job in job_checks.jobs_in([document], 0) for warning in job.plan.warnings]


def test_the_whole_file():
    crontab = (
        "MAILTO=ops@example.org\n\n# Nightly backup\n30 2 * * * bin/backup >> log/$(date +\\%F)\n"
        "#0 3 * * * bin/old\n@reboot bin/serve\n# Reports need bash\nSHELL=/bin/bash\nCRON_TZ=Asia/Tokyo\n"
        '*/5\t* * * mon-fri\tbin/report &> /dev/null\n@weekly mail -s "It\'s due" joe%Joe,%%pay.\n'
    )
    result = imported(crontab, is_debian=False)
    assert layout.text(result, "tab").splitlines() == [
        "# Imported from tab.",
        "# The jobs need `git karr-chain work` on web1, run by ada.",
        "# Unlike cron, a job skips a time while its last run goes on (see `overlap`),",
        "# and makes up for a missed time within an hour (see `catch_up`).",
        "# Output stays on the host. To see it in alerts, other clones and the web page, add `share_output: full`",
        "# to `defaults`. Whoever can read the hub can then read it.",
        "each_machine: web1",
        "timezone: Asia/Tokyo",
        "defaults:",
        "  repo: '~'",
        "  lock: shared",
        "  timeout: 0",
        "  env:",
        "    SHELL: /bin/bash",
        "    PATH: /usr/bin:/bin",
        "    MAILTO: ops@example.org",
        "    LOGNAME: ada",
        "    USER: ada",
        "",
        "jobs:",
        "  # Line 1: MAILTO is now only a variable: jobs send no mail, but the config's `notify` can report failures",
        "  #   MAILTO=ops@example.org",
        "",
        "  # Nightly backup",
        "  web1_ada_nightly-backup:",
        '    schedule: "30 2 * * *"',
        "    timezone: Europe/Berlin",
        "    env:",
        "      SHELL: /bin/sh",
        "    command: bin/backup >> log/$(date +%F)",
        "",
        "  #0 3 * * * bin/old",
        "",
        "  # Line 6: @reboot is not imported, since no job starts at boot; leave the line in the crontab",
        "  #   @reboot bin/serve",
        "",
        "  # Reports need bash",
        "",
        "  web1_ada_report:",
        '    schedule: "*/5 * * * mon-fri"',
        "    env:",
        "      CRON_TZ: Asia/Tokyo",
        "    script: |",
        "      #!/bin/bash",
        "      bin/report &> /dev/null",
        "",
        "  web1_ada_mail:",
        '    schedule: "@weekly"',
        "    env:",
        "      CRON_TZ: Asia/Tokyo",
        "    command: |-",
        "      printf '%s\\n' Joe, '' pay. | \\",
        "        /bin/bash -c 'mail -s \"It'\"'\"'s due\" joe'",
    ]
    assert [note.line for note in result.warnings] == [1, 6]
    assert warnings_of_job_add(result) == []


def test_windows_line_ends_tabs_and_a_byte_order_mark_change_nothing():
    plain = '# Tidy up\n\nA = "b c"\n0 1 * * * bin/tidy\n'
    assert imported("\ufeff" + plain.replace("\n", "\r\n").replace("0 1 ", " \t0\t1  ")) == imported(plain)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("61 * * * * true", "'61' is no minute; cron takes 0 to 59"),
        ("0 0 * * monday true", "'monday' is no day of the week; cron takes 0 to 7, or sun to sat"),
        ("0 0 * * 1#2 true", "'1#2' is no day of the week"),
        ("5/10 * * * * true", "'5/10' is no minute"),
        ("0 0 * * fri-sun true", "write 5-7,0-0"),
        ("0 9~2 * * * true", "runs backwards"),
        ("٣ * * * * true", "is no minute"),
        ("@often true", "cron does not know '@often'"),
        ("* * * * * * true", "five time fields, and no seconds"),
        ("* * * * * ", "neither NAME=value nor five time fields"),
        ("@daily %input", "no command before the %"),
        ("@daily -q true", "the option '-q'"),
        ("export A=1", "does not know `export`"),
        ('A="b" # why', "must end where that quote closes"),
        ("CRON_TZ=Europe/Berlim", "did you mean 'Europe/Berlin'"),
        ("SHELL=/bin/bash -l", "the whole path of a shell"),
        ("# one\r@daily true", "carriage return"),
        ("@daily a\0b", "NUL"),
        ("@daily root bin/x", "give --system"),
        ("@daily backup -n bin/x", "give --system"),
    ],
)
def test_a_bad_line_is_named(line, cause):
    (fault,) = faults(f"# First\n{line}\n@daily true\n")
    assert fault.startswith("tab:2: ") and cause in fault


def test_all_faults_are_named_in_their_order_up_to_a_limit():
    assert [fault[:6] for fault in faults("61 * * * * true\n@daily true\nwords\n")] == ["tab:1:", "tab:3:"]
    assert faults("words\n" * 500)[20:] == ("tab:21: checking stopped here, after 20 faults",)
    assert faults(b"\n# caf\xe9\n") == ("tab:2: not valid UTF-8; save the file as UTF-8",)


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("@daily true\n" * 1001, "tab:1001: 1,001 jobs, but the limit is 1,000"),
        ("#" * 2**20 + "\n", "tab: larger than the limit of 1 MiB"),
        ("\n" * 20_001, "tab: longer than the limit of 20,000 lines"),
        (f"A={'x' * 100_000}\n", "tab:1: the line is longer than the limit"),
        ("".join(f"A{n}=1\n" for n in range(300)), "tab:199: more variables than the limit of 200"),
        ("".join(f"A{n}={'x' * 90_000}\n" for n in range(9)), "tab:6: the variables take more"),
        (f"A={'x' * 90_000}\n" + "@daily true\n" * 100, "tab:48: the variables of all jobs take more"),
    ],
    ids=range(7),
)
def test_limits(text, fault):
    (found,) = faults(text)
    assert found.startswith(fault)


@pytest.mark.parametrize(
    ("line", "warning", "is_kept_as_a_comment"),
    [
        ("@reboot bin/serve", "@reboot is not imported", True),
        ("0 0 30 2 * bin/off", "never comes", True),
        ("* * * * * /opt/bin/git-karr-chain work --hub /srv/hub --quiet", "this line runs the jobs", True),
        ("* * * * * cd hub && git karr-chain --hub . chain", "this line runs the jobs", True),
        ("MAILTO=ops", "jobs send no mail", True),
        ("RANDOM_DELAY=30", "no random delay", True),
        ("LOGNAME=bob", "LOGNAME is left out", True),
        ("A-B=1", "cannot set a variable named 'A-B'", True),
        ("KARR_HUB=/srv/hub", "cannot set a variable named 'KARR_HUB'", True),
        ("PATH=$PATH:/opt/bin", "fills in no $ or ~ in PATH", False),
        ("A=1 # one", "as part of A", False),
        ("A=", "rejects a crontab with a bare A=", False),
        ("TZ=Asia/Tokyo", "for the commands only", False),
        ("CRON_TZ=Asia/Tokyo", "Debian's cron ignores it", False),
        ("PGPASSWORD=hunter2", "whoever can read the hub will see PGPASSWORD", False),
        ("@daily -n bin/x", "-n is left out", False),
        ("@daily test -x /bin/x && x", "a false test before && fails the job", False),
        ("@daily [ -f flag ] && x >log 2>&1", "a false test before && fails the job", False),
        ("@daily /bin/grep -q ERROR log && echo found", "a false test before && fails the job", False),
        ("@daily date +%F", "ends the command at the first %", False),
        ("@daily echo $(date +\\%Y-%m)", "ends the command at the first %", False),
        ("@daily echo a\\\\b", "the job does as Debian's cron", False),
        ("@daily deploy bin/x", "no program 'deploy' in the line's PATH; if it is a user, give --system", False),
        ("@daily mail joe", "mail is read as a program, but is also a user", False),
    ],
)
def test_what_deserves_a_warning(line, warning, is_kept_as_a_comment):
    result = imported(f"\n{line}\n")
    ((number, message),) = result.warnings
    assert number == 2 and warning in message
    assert (f"#   {line}" in result.parts) == is_kept_as_a_comment
    assert not (is_kept_as_a_comment and result.jobs)


@pytest.mark.parametrize(
    "line",
    [
        'MAILTO=""',
        "-0 1 * * * true",
        "@daily mail -s x joe%hello",
        "@daily cd app && x",
        "@daily test -x x && x || true",
        "@daily test 'a && b'",
    ],
)
def test_what_deserves_none(line):
    assert imported(f"{line}\n").warnings == ()


def test_a_last_line_without_a_newline_is_imported_and_named():
    result = imported("@daily true\n@hourly date")
    assert len(result.jobs) == 2
    assert [(line, "ignores the whole crontab" in message) for line, message in result.warnings] == [(2, True)]
    assert imported("@daily true\n# The end").warnings == ()


def test_each_job_has_the_settings_above_it():
    text = "@daily true\nA=1\nHOME=/srv/app\nCRON_TZ=UTC\n@daily true\nA=2\nHOME=~/x\nCRON_TZ=''\n@daily true\nA=3\n"
    assert [(job.env.get("A"), job.repo, job.timezone) for job in imported(text).jobs] == [
        (None, "~", "Europe/Berlin"),
        ("1", "/srv/app", "UTC"),
        ("2", "/", "Europe/Berlin"),
    ]


def test_a_host_without_a_named_zone_needs_cron_tz():
    assert "CRON_TZ=" in faults("@daily true\n", timezone=None)[0]
    assert imported("CRON_TZ=UTC\n@daily true\n", timezone=None).jobs[0].timezone == "UTC"


def test_the_two_crons_differ():
    text = "A=\"'b' \"\nUSER=bob\n@daily echo a\\\\b\n"
    (debian,), (cronie,) = imported(text).jobs, imported(text, is_debian=False).jobs
    assert (debian.env["A"], debian.env["USER"], debian.text) == ("b", "bob", "echo a\\b")
    assert (cronie.env["A"], cronie.env["USER"], cronie.text) == ("'b' ", "ada", "echo a\\\\b")


@pytest.mark.parametrize(
    ("times", "days"),
    [
        ("0 0 13 * fri", [2, 9, 13, 16]),  # Either field may fit.
        ("0 0 */2 * fri", [9, 23, 13, 27]),  # A field that starts with * makes both count.
        ("0 0 1-31/2 * fri", [2, 3, 5, 7]),
        ("0 0 * * 7", [4, 11, 18, 25]),
        ("0 0 * JAN Sat-7", [3, 4, 10, 11]),
    ],
)
def test_the_days_are_crons(times, days):
    new_year_2026 = 1767225600
    schedule = Schedule((imported(f"{times} true\n").jobs[0].schedule,))
    found = itertools.islice(schedule.after(new_year_2026), 4)
    assert [int(schedule.local(time).split()[1][-2:]) for time in found] == days


def test_a_random_range_becomes_one_of_its_values_and_hosts_differ():
    results = [imported("6~15 ~ * * * true\n", name=f"web{number}") for number in range(40)]
    minutes, hours = zip(*(map(int, result.jobs[0].schedule.split()[:2]) for result in results), strict=True)
    assert len(set(minutes)) > 3 and set(minutes) <= set(range(6, 16)) and set(hours) <= set(range(24))
    assert results[1] == imported("6~15 ~ * * * true\n")
    assert "has become" in results[1].warnings[0].message


@pytest.mark.parametrize(
    ("text", "call"),
    [
        (r"date +\%F", Call("date +%F")),
        ("cat%", Call("cat")),
        ("cat \t%a ", Call("cat", "a \n")),
        ("echo a\\ ", Call("echo a\\ ")),
        ("cat%a%%b", Call("cat", "a\n\nb\n")),
        ("cat%a%", Call("cat", "a\n")),
        (r"cat \\%a\%b\c", Call("cat \\", "a%b\\c\n")),
    ],
)
def test_percent_signs(text, call):
    assert commands.call_of(text, is_debian=True) == call


@pytest.mark.parametrize(
    ("importer", "column", "worker", "through_runuser"),
    [
        ("root", ["root", "ada"], "root", [False, True]),
        ("ada", ["ada", "ada"], "ada", [False, False]),
        ("ada", ["root", "ada"], "root", [True, True]),
    ],
)
def test_no_line_can_run_as_the_wrong_user(importer, column, worker, through_runuser):
    result = imported("".join(f"@daily {user} true\n" for user in column), system=True, user=importer)
    assert result.worker_user == worker
    assert [f"runuser -m -u {u} " in job.text for u, job in zip(column, result.jobs, strict=True)] == through_runuser
    assert [job.env["LOGNAME"] for job in result.jobs] == column
    assert warnings_of_job_add(result) == []


def test_a_user_without_a_home_starts_at_the_top():
    result = imported("@daily nobody true\n", system=True)
    assert " -C / " in result.jobs[0].text and result.jobs[0].env["HOME"] == "/nonexistent"
    assert "is no directory" in result.warnings[0].message


@pytest.mark.parametrize("command", ["bin/backup --all", "cd app && make", "mail -s hello joe", "true"])
def test_a_users_crontab_is_refused_as_a_system_one(command):
    (fault,) = faults(f"@daily {command}\n", system=True)
    assert "--system" in fault


def test_a_user_who_is_also_a_program_is_doubted_only_if_no_other_line_settles_it():
    assert "leave out --system" in imported("@daily mail joe\n", system=True).warnings[0].message
    assert imported("@daily mail joe\n@daily root true\n", system=True).warnings == ()


@pytest.mark.parametrize(
    ("path", "has_users", "hint"),
    [
        ("/etc/crontab", False, "give --system"),
        ("/etc/cron.d/php", False, "give --system"),
        ("/var/spool/cron/crontabs/ada", True, "leave out --system"),
        ("/var/spool/cron/bob", False, "import it as bob"),
    ],
)
def test_a_files_place_can_show_that_it_would_be_misread(path, has_users, hint):
    with pytest.raises(KarrError, match=hint):
        users.check_place(path, HOST, has_users=has_users)


@pytest.mark.parametrize(
    ("above", "name"),
    [
        ("# Nightly backup", "nightly-backup"),
        ("### Größe prüfen ###", "grosse-prufen"),
        ("#Ansible: rotate logs", "rotate-logs"),
        ("# ------\n# Rotate", "rotate"),
        ("# m h  dom mon dow   command\n# Rotate", "rotate"),
        ("#@daily bin/old\n# Rotate", "rotate"),
        ("# Rotate\n", "x"),
        ("# Rotate\nA=1", "x"),
        ("# Rotate\n#0 1 * * * bin/old", "x"),
        ("# @daily old", "x"),
        ("#MAILTO=ops", "x"),
        ("#!/bin/sh", "x"),
        ("# m h  dom mon dow   command", "x"),
        ("# *  *  *  *  * user-name command to be executed", "x"),
        ("# This is the end of a paragraph that goes\n# on here", "x"),
        ("# This comment is far too long to be a name", "x"),
        ("# Резервная копия DB", "x"),
    ],
)
def test_names_from_comments(above, name):
    assert names(f"{above}\n@daily bin/x\n") == [f"web1_ada_{name}"]


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("/opt/bin/Backup.sh > /var/log/backup 2>&1", "backup"),
        ("cd /srv/app && /usr/bin/php8.2 artisan schedule:run", "artisan-schedule-run"),
        ("test -x /usr/sbin/anacron || { cd / && run-parts --report /etc/cron.daily; }", "run-parts-cron-daily"),
        ("A=1 nice -n 19 flock -n /tmp/x.lock timeout 5m certbot renew", "certbot-renew"),
        ("bash -c 'sleep 5; bin/poll'", "poll"),
        ("bin/dump -p hunter", "dump"),
        (":", "job"),
    ],
)
def test_names_from_commands(command, name):
    assert names(f"@daily {command}\n") == [f"web1_ada_{name}"]


def test_names_are_unique_and_outlast_changes_to_other_lines():
    one, two, three = "@daily bin/x -1\n", "@daily bin/X -2\n", "@daily bin/x -3\n"
    found = names(one + two + three * 3)
    assert len({name.lower() for name in found}) == 5
    assert names(f"A=1\n@daily true\n{one}{three}")[1:] == [found[0], found[2]]


def test_hosts_users_and_files_share_no_name():
    found = [names("@daily bin/x\n", name=host)[0] for host in ("web1", "web2", "web1-ada", "bär", "bar", "東", "西")]
    found += names("@daily bin/x\n", user="root") + names("@daily bin/x\n", file_name="more.cron")
    found += [names("@daily ada bin/x\n", system=True, file_name=file)[0] for file in ("crontab", "php", "ada")]
    assert len(set(found)) == len(found)
    assert found[-4:-1] == ["web1_ada_more_x", "web1_system_x", "web1_system_php_x"]


def test_debians_introduction_is_dropped_unless_it_has_been_edited():
    start, legend = "# Edit this file to introduce tasks to be run by cron.\n", "# m h  dom mon dow   command\n"
    assert imported(start + "# Words\n" * 21 + legend + "# Mine\n").parts == ("# Mine", "")
    assert "# Mine" in imported(start + "# Words\n" * 21 + "# Mine\n" + legend).parts


AWKWARD = [
    "'",
    '"',
    " #",
    ": ",
    "\\",
    "%",
    "\\%",
    "$(",
    "`",
    "\t",
    " ",
    "\x1b[2J",
    "\x85",
    "\u2028",
    "\u202e",
    "é",
    "😀",
]
AWKWARD += ["*", "&", "!", "{", "|", ">", "-", "~", "null", "1.0", "no", "x", "\ufeff", "\xa0"]
texts = st.lists(st.sampled_from(AWKWARD), max_size=8).map("".join)


@given(
    texts, texts, texts, st.sampled_from(["/bin/sh", "/bin/bash", "/usr/bin/fish"]), st.sampled_from(["root", "ada"])
)
def test_any_text_survives_the_file_and_wrapping_it_causes_no_warning(comment, value, command, shell, user):
    crontab = f"SHELL={shell}\nON=x{value}\n#{comment}\n@daily {user} ./x{command}\n"
    result = imported(crontab, system=True, user="root", name=f"{comment}1")
    warnings = [warning for warning in warnings_of_job_add(result) if "'ON' is passed as it stands" not in warning]
    is_as_written = result.jobs[0].text.startswith("./x")
    assert is_as_written or warnings == []


@given(texts, texts)
def test_any_command_and_input_reach_the_shell_unchanged(command, stdin):
    assume(stdin)
    _, text = commands.step_text(Call(command, stdin), "show", (), None)
    shown = subprocess.run(["sh", "-c", f"show() {{ printf '%s\\0' \"$@\"; cat; }}\n{text}"], capture_output=True)
    assert shown.stdout.decode().split("\0") == ["-c", command, stdin]


def test_the_guide_shows_what_is_printed():
    crontab, shown = re.findall(r"```(?:text|yaml)\n(.*?)```", (ROOT / "docs/crontab.md").read_text(), re.DOTALL)
    assert layout.text(imported(crontab), "tab").endswith(f".\n{shown}")
