"""Comparing conditions at the same cell state, with samples or donors as the replicates."""
