"""`board import` and `board edit`: lists as people type them, and files as people save them."""

import io
import json

import pytest

from karr_foundation.board.importing import entries, issues, markdown
from karr_foundation.documents import reader
from karr_foundation.errors import InvalidDocument
from tests.support.boards import KARR, card_fields, make_board

LIST = """\
# Backlog

## Bugs
1. [ ] Fix the login
   It fails on an empty name.

   - even with spaces
2. [x] Fixed last week
3) Straße über ✓ (after 1)

Features
--------
- [ ] Export
  Depends on: fix the login
```
- no card
```
* [Docs](https://example.org)
"""
ISSUES = [
    {"number": 12, "title": "Second", "body": "Text\r\nBlocked by #7", "labels": [{"name": "bug"}], "url": "u/12"},
    {"number": 7, "title": "First ✓", "body": "", "labels": [], "url": "u/7"},
]


def cards_of(data):
    text = reader.read_text(io.BytesIO(data if isinstance(data, bytes) else data.encode()), "list")
    listing = (issues if issues.is_json(text) else markdown).read(text, "list").checked()
    return [(c.text("title"), c.body, c.depends_on) for c in entries.planned(listing, [], 1, {}).new]


def test_a_list_as_people_type_it():
    assert cards_of(LIST) == [
        ("Fix the login", "It fails on an empty name.\n\n- even with spaces", []),
        ("Straße über ✓ (after 1)", "", ["1"]),
        ("Export", "Depends on: fix the login\n```\n- no card\n```", ["1"]),
        ("[Docs](https://example.org)", "", []),
    ]


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("  - a\n  - b\n\tunder b", [("a", ""), ("b", "under b")]),
        (" 9. a\n10. b", [("a", ""), ("b", "")]),
        ("[ ] a\n[X] b\n-[] c\n• d", [("a", ""), ("c", ""), ("d", "")]),
        ("- a\nwrapped\n\nProse.\n\n---\n<!--\n- b\n-->\n-\n- c", [("a", "wrapped"), ("c", "")]),
        ("---\ntags:\n- x\n---\n- a", [("a", "")]),
        ("# API\n- Test\n# Web\n- Test\n- Test", [("Test", ""), ("Web: Test", "")]),
        ("# Plan\n## a\nText\n### More\nText\n## b", [("a", "Text\n### More\nText"), ("b", "")]),
        ("- **Bold** start\n- 1.5 times as fast", [("**Bold** start", ""), ("1.5 times as fast", "")]),
        ("-\u00a0a\n\u00a0\u00a0b\u00a0c", [("a", "b c")]),
        ("[]", []),
    ],
)
def test_other_ways_to_type_one(text, wanted):
    assert [card[:2] for card in cards_of(text)] == wanted


@pytest.mark.parametrize("text", [LIST, json.dumps(ISSUES, ensure_ascii=False, indent=2)], ids=["markdown", "json"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["\r\n", "\r", "  \n"])
def test_how_a_file_was_saved_makes_no_difference(text, encoding, ending):
    assert cards_of(text.replace("\n", ending).rstrip().encode(encoding)) == cards_of(text)


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(ISSUES),
        "\n".join(map(json.dumps, ISSUES)),
        f"```json\n{json.dumps(ISSUES)}\n```",
        json.dumps([{**issue, "number": str(issue["number"])} for issue in ISSUES]),
    ],
)
def test_issues_come_in_order_of_number(text):
    assert cards_of(text) == [("First ✓", "u/7", []), ("Second", "Text\nBlocked by #7\n\nu/12", ["1"])]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("Just words.", "list: there is no list"),
        ("", "list: there is no list"),
        ("- a\n- é".encode("latin-1"), "list:2: not valid UTF-8"),
        ("- a\n```\n- b", "list:2: this block has no closing ```"),
        ('[{"title": "a"},\n{"title": "b', "list:2: not valid JSON"),
        ('[{"title": "a"}', "list:1: not valid JSON"),
        ('[{"title": "a"},\n{"number": 2}]', "list:2: an issue must be an object with a 'title'"),
        ('[{"title": "a", "labels": 3}]', "list:1: 'labels' must be a list"),
        pytest.param("- a\n" * 1001, "list: more than the limit of 1,000", id="many"),
        pytest.param("- a\n- " + "b" * 1001, "list:2: a title may have", id="long"),
    ],
)
def test_a_bad_file_is_refused_with_its_place(data, message):
    with pytest.raises(InvalidDocument) as refusal:
        cards_of(data)
    assert str(refusal.value).startswith(message)


def test_a_second_import_adds_only_what_is_new_even_after_an_edit(fleet, a, b, board, tmp_path):
    make_board(fleet.remote, title="Export")
    (path := tmp_path / "list.md").write_text(LIST)
    before = fleet.remote.refs(KARR)
    assert "Would add 3 cards" in board(a, "import", path, "--dry-run").out
    board(a, "import", path, "--status", "nowhere", code=1)
    assert fleet.remote.refs(KARR) == before
    assert [card["id"] for card in board.json(a, "import", path, "--status", "todo")] == [2, 3, 4]
    assert (card_fields(fleet.remote, 3)["depends_on"], card_fields(fleet.remote, 3)["status"]) == (["2"], "todo")
    board(a, "edit", 2, "--title", "Another title")
    path.write_text(LIST + "- New\n  depends on 1\n- Newer (after 99)")
    said = board(b, "import", path)
    assert "Added 2 cards in backlog; 4 on the board already; 1 done" in said.out
    assert "list.md:21: '99' is not in the list" in said.err
    assert card_fields(fleet.remote, 5)["depends_on"] == ["2"]


def test_edit_changes_only_what_is_given(solo, board, tmp_path):
    make_board(solo, cards=[{}, {"tags": "[old, 'needs:api#1']", "estimate": "2h", "body": "Before"}])
    (tmp_path / "body").write_bytes("One\r\nTwö\r\n".encode("utf-8-sig"))
    card = board.json(solo, "edit", 2, "--body-file", tmp_path / "body", "--tags", "new", "--depends-on", "#1")
    assert (card["body"], card["tags"], card["depends_on"]) == ("One\nTwö", ["new", "needs:api#1"], [1])
    assert (card["title"], card["estimate"]) == ("A card", "2h")
    assert (
        solo.json("board", "add", "--title", "T", "--body-file", "-", "--depends-on", "2", stdin="Piped")["body"]
        == "Piped"
    )
    before = solo.refs(KARR)
    for wrong in (
        ["--depends-on", "3"],
        ["--depends-on", "1"],
        ["--depends-on", "9"],
        ["--title", " "],
        ["--priority", "x"],
    ):
        board(solo, "edit", 1, *wrong, code=1)
    assert solo.refs(KARR) == before
    assert "depends_on" not in board.json(solo, "edit", 2, "--depends-on", "")


@pytest.mark.parametrize(
    ("first", "second", "added"),
    [
        ("# API\n- Test", "# UI\n- Test\n# API\n- Test", [("UI: Test", [])]),
        ("# Soon\n- Test", "# Now\n- Test", []),
        ("- Test\n  one", "- Test\n  one\n- Test\n  two", [("Test", [])]),
        (json.dumps(ISSUES[1:]), json.dumps(ISSUES[:1]), [("Second", ["1"])]),
        ("[]", json.dumps(ISSUES).replace("#7", "other/repo#7"), [("First ✓", []), ("Second", [])]),
    ],
)
def test_what_a_changed_list_adds(first, second, added):
    cards = []
    for text in (first, second):
        listing = (issues if issues.is_json(text) else markdown).read(text, "list")
        cards += (new := entries.planned(listing, cards, len(cards) + 1, {}).new)
    assert [(card.text("title"), card.depends_on) for card in new] == added
