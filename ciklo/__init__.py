"""Ciklo: a Lingvo-style graph-mode executor on TensorFlow."""
