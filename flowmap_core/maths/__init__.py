"""Functions of arrays. They use NumPy and SciPy, and know nothing of files or AnnData."""
