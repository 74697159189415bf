"""RNA velocity. scVelo is the estimator; these modules feed it blocks of genes."""
