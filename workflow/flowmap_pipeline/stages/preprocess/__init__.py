"""From a cohort's imported samples to normalised counts and a neighbour graph."""
