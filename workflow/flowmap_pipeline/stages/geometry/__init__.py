"""The optional geometry steps. docs/geometry.md describes their results."""
