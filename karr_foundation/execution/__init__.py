"""The tick, the step kinds, facts and the coordinator call."""
