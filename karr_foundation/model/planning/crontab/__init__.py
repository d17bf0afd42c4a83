"""Turns a crontab into a file of jobs. `conversion.py` is the way in, and `layout.py` writes its result."""
