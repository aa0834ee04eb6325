"""Word pieces for one text at a time."""

from ciklo.core.ported.inputs.wpm_encoder import BOW_STR
from ciklo.core.ported.inputs.wpm_encoder import NO_TOKEN
from ciklo.core.ported.inputs.wpm_encoder import NO_TOKEN_STRING
from ciklo.core.ported.inputs.wpm_encoder import SENTENCE_END_STRING
from ciklo.core.ported.inputs.wpm_encoder import SENTENCE_START_STRING
from ciklo.core.ported.inputs.wpm_encoder import WpmEncoder
