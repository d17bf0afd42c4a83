"""Git plumbing, documents in refs, and the three-way sync of a namespace."""
