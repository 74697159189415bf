"""The flow in gene space, from the lag in the counts, and the evidence for it."""
