"""What the fleet shares: chains, run logs and the mailbox."""
