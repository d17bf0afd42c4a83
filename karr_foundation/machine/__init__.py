"""What is local to one machine: config, agents, locks and child processes."""
