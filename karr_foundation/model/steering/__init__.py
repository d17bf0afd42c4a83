"""What people change in a stored chain: retry, skip, cancel, pause, resume and amend."""
