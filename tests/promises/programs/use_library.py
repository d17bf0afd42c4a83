"""A program written for release 0.1. It works the repository that it stands in, and prints all that it was given."""

import json
from collections.abc import Mapping

from plain_data import keep, returned

from karr_foundation import ChainStore, Executor, Git, InvalidDocument, KarrError, Questions

STEPS = [
    {"id": "build", "kind": "shell", "repo": ".", "command": 'echo v=1 >> "$KARR_OUTPUT"', "x-own": {"k": [1]}},
    {"id": "approve", "kind": "question", "needs": "build", "expect": "yes"},
    {"id": "broken", "kind": "shell", "needs": ["approve"], "command": "exit 7"},
    {"id": "never", "kind": "shell", "needs": ["broken"], "command": "true"},
]
reported = []


def report(event):
    if event.kind == "progress":
        return
    # Formatted, so that an enum which prints as its own name is noticed.
    seen = {"event": f"{event.kind}", "text": event.text, "name": event.name, "step": None}
    if step := event.step:
        assert isinstance(step.fields, Mapping) and isinstance(step.needs, tuple)
        seen["step"] = {
            "id": step.id,
            "kind": f"{step.kind}",
            "state": f"{step.state}",
            "needs": step.needs,
            "fields": dict(step.fields),
            "repo": step.get("repo"),
            "fallback": step.get("absent", 5),
            "exit": step.result["exit"] if event.kind in ("done", "failed") and step.kind == "shell" else None,
        }
    reported.append(seen)


with Git(".") as git:
    store, questions = ChainStore(git, name="release"), Questions(git)
    keep("header without a chain", store.header())
    keep("parse_chain_document", list(store.parse_chain_document({"steps": STEPS, "note": "Why"})))
    keep("validate_chain", store.validate_chain(STEPS))
    keep("write_chain", store.write_chain(STEPS, note="Why", limits={"concurrent": 2}, deadline=3600))
    keep("header", store.header())
    keep("ready_steps", store.ready_steps())
    keep("parse_precheck", store.parse_precheck("ticket_status == todo"))
    keep("precheck_holds", store.precheck_holds({"precheck": "ticket_status == todo"}, {"ticket_status": "todo"}))
    number = keep("ask", questions.ask("Ship?", options=["yes", "no"], step="approve", name="release", wait=3600))
    keep("open_questions", questions.open_questions())
    keep("resolve while open", questions.resolve(number))
    keep("facts_for", Executor(store).facts_for(store.step("approve")))
    keep("answer", questions.answer(number, "yes", note="Fine"))
    keep("resolve", questions.resolve(number))
    keep("dry run", Executor(store, dry_run=True, report=report).run())
    keep("run", Executor(store, report=report).run())
    keep("question", questions.question(number))
    keep("questions", questions.questions())
    keep("steps", store.steps())
    store.step("build")["result"]["outputs"].clear()  # It is a copy, so the next read must not notice.
    keep("step", store.step("build"))
    keep("no such step", store.step("absent"))
    keep("update_step", store.update_step("never", lambda step: keep("given to change", step) | {"note": "Edited"}))
    keep("mark_stale", store.mark_stale("never", "Too late"))
    [run] = keep("run_ids", store.run_ids())
    keep("run_entries", store.run_entries(run))
    keep("log_run", store.log_run(keep("new_run_id", store.new_run_id()), event="mine"))
    keep("prune_logs", store.prune_logs(keep_runs=1))
    keep("prune_questions", questions.prune_questions())
    keep("delete_question", questions.delete_question(number))
    keep("clear_chain", store.clear_chain())
    keep("sync", store.sync())
    try:
        store.write_chain([{"id": "x", "kind": "shell"}])
    except KarrError as error:
        assert isinstance(error, InvalidDocument)
        keep("problems", list(error.problems))

print(json.dumps({"returned": returned, "reported": reported}))
