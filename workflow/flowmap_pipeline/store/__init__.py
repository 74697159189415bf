"""Steps: what each stage adds, laid out like an AnnData, in memory or in an HDF5 file."""
