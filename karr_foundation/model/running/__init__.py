"""What ticks make of steps: claims, outcomes, conditions and clean-ups."""
