"""Helpers on plain tensors: shapes, paddings and checks."""
