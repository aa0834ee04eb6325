"""The bases of decoders."""

from ciklo.core.ported.decoding.base_decoder import BaseBeamSearchDecoder
from ciklo.core.ported.decoding.base_decoder import BaseDecoder
from ciklo.core.ported.decoding.base_decoder import DecoderOutput
from ciklo.core.ported.decoding.steering import LARGE_NEGATIVE_NUMBER
