def geometry_sections(wildcards):
    """The descriptions of the geometry analyses that belong in this cohort's report."""
    return []
