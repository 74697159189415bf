"""The HTML report of a cohort."""
