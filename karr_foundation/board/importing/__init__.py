"""Makes cards of a list of things to do."""
