"""Running StableHLO on XLA."""
