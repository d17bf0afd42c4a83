"""What the fleet shares: chains, jobs, histories, machines, pools, questions, logs and the audit."""
