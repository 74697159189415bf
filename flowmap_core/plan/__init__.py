"""What the workflow needs before any job starts. It imports no scientific package."""
