"""Ciklo's lowered programs on an accelerator: `python -m benchmarks.accelerator --help`."""
