"""Reads and edits karr boards: their cards, config, reviews and links to other boards."""
