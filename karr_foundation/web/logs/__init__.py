"""The log viewer: fetching an attempt's output, choosing the lines to show, and reading their colours."""
