"""Attention and the Transformer layers that are built on it."""
