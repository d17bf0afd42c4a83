"""A karr board: cards, config and cross-board links."""
