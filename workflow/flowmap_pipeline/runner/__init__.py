"""Running stages: in memory, as jobs on files, and as the workflow plans those jobs."""
