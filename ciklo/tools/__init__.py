"""The `ciklo TOOL` commands."""
