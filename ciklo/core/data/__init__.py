"""Readers of data that are not text."""
