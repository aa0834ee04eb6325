"""Models whose tasks share layers or variables."""
