"""Checks a chain document, and expands it into the steps that are stored."""
