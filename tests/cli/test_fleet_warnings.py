"""What `plan`, `run` and `job add` say of work that the fleet will not take, or will hold up."""

import json
import socket

import pytest

from karr_foundation import Jobs
from tests.support.command_line import call
from tests.support.fleet import shell
from tests.support.servers import sign_with_new_key
from tests.support.workers import put_record, start_worker


def document(fleet, *steps, name="report"):
    path = fleet.root / f"{name}.json"
    path.write_text(json.dumps({"name": name, "steps": steps}))
    return path


@pytest.mark.parametrize(
    "command", ["plan", "plan --dry-run", "plan --amend", "plan --amend --dry-run", "job add", "job add --dry-run"]
)
def test_a_mistyped_label_gets_a_warning_once_a_worker_is_known(fleet, a, command):
    a.plan(shell("x"), name="report")
    call(a, "machine", "pause", socket.gethostname())  # That makes a record, but of no worker.
    path = document(fleet, shell("x", runs_on="dbl"))
    assert "known worker" not in call(a, *command.split(), path).stderr
    put_record(fleet, "db1")
    assert "can take step x: none has the label 'dbl'; did you mean 'db1'?" in call(a, *command.split(), path).stderr


@pytest.mark.parametrize("command", ["plan", "job add", "job add --dry-run"])
def test_unsigned_work_gets_a_warning_where_all_workers_have_trust(fleet, a, command):
    put_record(fleet, "db1", trust=True)
    sign_with_new_key(fleet, a)
    path = document(fleet, shell("x"))
    assert "add --sign" in call(a, *command.split(), path).stderr
    assert "known worker" not in call(a, *command.split(), path, "--sign").stderr


@pytest.mark.parametrize("command", ["plan", "job add"])
def test_a_missing_directory_gets_a_warning_where_this_clone_is_the_whole_fleet(fleet, solo, command):
    steps = [shell("x", repo="/no/such"), shell("home", repo="~"), shell("later", needs="home", repo="~/made")]
    [warning] = call(solo, *command.split(), document(fleet, *steps)).stderr.splitlines()
    assert "can take step x, and /no/such is not a directory on" in warning


def test_with_a_remote_it_gets_one_only_if_this_clones_worker_alone_fits(fleet, a):
    def said(**keys):
        return call(a, "plan", "--dry-run", document(fleet, shell("x", repo="/no/such", **keys))).stderr

    assert said() == ""
    start_worker(a, labels=["db"])
    put_record(fleet, "web1", clone="another")
    assert said() == said(runs_on="web1") == "" and "/no/such is not a directory" in said(runs_on="db")


def test_a_variable_in_repo_gets_a_warning_in_any_fleet(fleet, a):
    assert "`repo` expands no variable" in call(a, "plan", document(fleet, shell("x", repo="$HOME/app"))).stderr


def test_run_counts_its_own_machine(fleet, a):
    put_record(fleet, "db1", trust=True)
    a.configure(labels=["laptop"])
    assert a.run("run", document(fleet, shell("x", runs_on="laptop"), shell("y"))).stderr == ""
    assert "did you mean 'laptop'" in a.run("run", document(fleet, shell("x", runs_on="laptp")), code=None).stderr


def test_a_jobs_fan_out_is_held_against_the_machines_that_it_would_get(fleet, a):
    def said(selector):
        step = shell("x", for_each=selector, env={"KEY": {"secret": "deploy"}})
        return call(a, "job", "add", document(fleet, step)).stderr

    put_record(fleet, "web1", "web", secrets=["deploy"])
    put_record(fleet, "web2", "web")
    assert "step x: the secret 'deploy' is not in the config of web2\n" in said({"machines": "web"})
    assert said({"machines": "web", "except": ["web2"]}) == ""
    assert "none has the label 'wbe'" in said({"machines": "wbe"})


def test_two_jobs_in_the_home_directory_get_a_warning_until_they_share_its_lock(fleet, solo, caplog):
    def said(name, **keys):
        return call(solo, "job", "add", document(fleet, shell("x", repo="~", **keys), name=name)).stderr

    assert said("backup") == said("backup") == ""
    assert "this job and backup would wait for each other" in said("report")
    assert "this job and backup" in said("report", lock="shared")
    assert said("backup", lock="shared") == ""
    jobs = Jobs(solo.path)
    with jobs.git:
        jobs.add({"name": "third", "steps": [shell("x", repo="~")]})
    assert "this job and backup, report" in caplog.text


def test_plan_names_only_the_workers_that_are_too_old_for_its_format(fleet, a):
    def said(**header):
        (path := fleet.root / "chain.json").write_text(json.dumps({"steps": [shell("x")], **header}))
        return call(a, "plan", path).stdout

    assert "format" not in said(cancel_after="1h")
    put_record(fleet, "new", version="0.3.0")
    assert "format" not in said(cancel_after="1h") + said(keep=5)
    put_record(fleet, "old", version="0.2.0")
    assert "format" not in said(keep=5)
    assert "It is in format 3, so these leave it alone until they are upgraded: old\n" in said(cancel_after="1h")
