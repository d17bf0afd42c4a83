"""What people are told: why a step waits, warnings, alerts, and requests for a new plan."""
