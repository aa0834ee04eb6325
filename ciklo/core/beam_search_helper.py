"""Beam search and greedy decoding over a decoder's three callbacks."""

from ciklo.core.ported.decoding.beam_search_helper import BeamSearchHelper
from ciklo.core.ported.decoding.beam_search_helper import BeamSearchSharedParams
from ciklo.core.ported.decoding.callbacks import POSSIBLY_TIME_MAJOR_STATE_KEYS
from ciklo.core.ported.decoding.outputs import BeamSearchDecodeOutput
from ciklo.core.ported.decoding.outputs import MergeBeamSearchOutputs
from ciklo.core.ported.decoding.single import GreedySearchHelper
