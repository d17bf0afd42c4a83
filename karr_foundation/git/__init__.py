"""Git plumbing: documents in refs, the three-way sync of a namespace, and the commits and work trees of code."""
