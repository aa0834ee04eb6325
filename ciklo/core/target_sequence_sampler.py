"""Sampling over a decoder's three callbacks."""

from ciklo.core.ported.decoding.single import TargetSequenceSampler
