"""Recordings: their files, their lists and their sample rates."""
