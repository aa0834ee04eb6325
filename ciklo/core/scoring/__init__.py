"""Metrics that a decoder gathers on the host. `ciklo.core.metrics` hands them on."""
