"""The calls that run the workflow's own stages on an AnnData, without files."""
