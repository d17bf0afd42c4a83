"""A program that uses what release 0.2 added. It works the repository that it stands in, and prints what it got."""

import json

from plain_data import keep, returned

from karr_foundation import ChainStore, Executor, Git, InvalidDocument, Jobs, KarrError, Questions

STEPS = [
    {"id": "build", "script": 'echo "v=$VERSION" >> "$KARR_OUTPUT"', "pool": "builds"},
    {"id": "copy", "needs": "build", "for_each": ["oslo", "lima"], "max_parallel": 1, "command": "true"},
    {"id": "approve", "needs": "copy", "ask": "Ship it?"},
]
HEADER = {"params": {"VERSION": {"pattern": "[0-9.]+"}}, "defaults": {"timeout": "5m"}, "keep": 5}
NIGHTLY = {
    "name": "nightly",
    "schedule": "0 0 29 2 *",
    "timezone": "Europe/Berlin",
    "params": {"REGION": {"default": "eu", "choices": ["eu", "us"]}},
    "steps": [{"id": "count", "command": "true"}],
}


def refusal(kind, call, *arguments, **options):
    """Return the error of that class which the call must raise."""
    try:
        call(*arguments, **options)
    except kind as error:
        return error
    raise AssertionError(f"{call.__name__}{arguments} was not refused")


def with_plain_seconds(steps):
    """Return the steps. Release 0.2 gives a subclass of float for the seconds that it reads from a ref."""
    for result in (step["result"] for step in steps if isinstance(step["result"].get("seconds"), float)):
        result["seconds"] = float(result["seconds"])
    return steps


with Git(".") as git:
    store, questions = ChainStore(git, name="release"), Questions(git)
    keep("problems without values", list(refusal(InvalidDocument, store.write_chain, STEPS, **HEADER).problems))
    keep("validate_chain", store.validate_chain(STEPS, values={"VERSION": "1.10"}, **HEADER))
    first = keep("write_chain", store.write_chain(STEPS, values={"VERSION": "1.10"}, **HEADER))
    Executor(store).run()
    keep("header", store.header())
    keep("export_chain with keep_done", store.export_chain(keep_done=True))
    keep("amend_chain", store.amend_chain([*STEPS, {"id": "ship", "needs": "approve", "command": "true"}], **HEADER))
    [question] = keep("open_questions", questions.open_questions())
    questions.answer(question["id"], "yes")
    Executor(store).run()
    keep("steps when done", with_plain_seconds(store.steps()))
    store.write_chain(STEPS, values={"VERSION": 2}, **HEADER)
    keep("history", store.history())
    [_] = keep("history with a limit", store.history(limit=1))
    past = store.past_chain(first[:-1])
    with_plain_seconds(past["steps"])
    keep("past_chain", past)
    refusal(KarrError, store.past_chain, "1999")
    steps, options = store.parse_chain_document(keep("export_chain", store.export_chain(first)))
    keep("the export as a plan", store.validate_chain(steps, **options))
    keep("clear_chain", store.clear_chain(forget=True))
    keep("history after forget", store.history())

    jobs = Jobs(git)
    keep("add a dict", jobs.add(NIGHTLY))
    keep("add a text", jobs.add("name: by-hand\nsteps: [{id: only, command: 'true'}]\n"))
    refusal(InvalidDocument, jobs.add, {**NIGHTLY, "schedule": "never"})
    refusal(KarrError, jobs.start, "nightly", {"REGION": "mars"})
    keep("start", jobs.start("nightly", values={"REGION": "us"}))
    refusal(KarrError, jobs.start, "nightly")
    Executor(ChainStore(git, name="nightly")).run()
    keep("job", jobs.job("nightly"))
    keep("no such job", jobs.job("absent"))
    for job in keep("jobs", jobs.jobs()):
        keep("remove", jobs.remove(job["name"]))
    keep("jobs after remove", jobs.jobs())

print(json.dumps(returned))
