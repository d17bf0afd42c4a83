"""Uploads the output of steps with `share_output: full`, beside the ticks that run them."""
