"""A worker's own jobs: those with `each_machine`, which it runs by itself, in a hub of its own."""
