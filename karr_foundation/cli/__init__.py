"""Usage texts, dispatch and rendering. Only this package prints or exits."""
