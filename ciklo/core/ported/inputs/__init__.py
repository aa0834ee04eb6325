"""Inputs, tokenizers and ops that only files written for Lingvo use."""
