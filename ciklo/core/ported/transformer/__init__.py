"""Transformer layers that only files from Lingvo use: the time-major ones, and rarer variants."""
