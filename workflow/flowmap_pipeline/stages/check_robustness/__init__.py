"""The analysis repeated with other choices, to show which of its results depend on them."""
