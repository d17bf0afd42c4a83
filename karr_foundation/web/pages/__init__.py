"""The read-only pages, one module for each subject. Each renders the views that the command line prints."""
