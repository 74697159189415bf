"""Reading what users bring: the sample sheet, count matrices and tables of cells."""
