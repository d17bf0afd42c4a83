"""How a card is named among the cards of several boards: `REPO#NUMBER`."""


def card_item(repo: str, card: str) -> str:
    """Spell a card as an item."""
    return f"{repo}#{card}"


def short_card(item: str) -> str:
    """Return a card's name for people, in which a path is cut to its last part."""
    repo, card = card_of(item)
    return card_item(board_name(repo), card)


def board_name(repo: str) -> str:
    """Return the last part of a board's path."""
    return repo.rstrip("/").rpartition("/")[2]


def card_of(item: str) -> tuple[str, str]:
    """Undo `card_item`."""
    repo, _, card = item.rpartition("#")
    return repo, card
