"""How a card is named among the cards of several boards: `REPO#NUMBER`."""


def card_item(repo: str, card: str) -> str:
    """Spell a card as an item."""
    return f"{repo}#{card}"


def short_card(item: str) -> str:
    """Return a card's name for people, in which a path is cut to its last part."""
    repo, card = card_of(item)
    return card_item(repo.rstrip("/").rpartition("/")[2], card)


def card_of(item: str) -> tuple[str, str]:
    """Undo `card_item`."""
    repo, _, card = item.rpartition("#")
    return repo, card
