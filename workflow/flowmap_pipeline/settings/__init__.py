"""The settings: their types, defaults and limits, and the reading of what users give."""
