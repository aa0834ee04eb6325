"""Layers that are put together from params alone, and the shapes that they reckon with."""
