"""Lingvo's further summaries, over those of a step."""
