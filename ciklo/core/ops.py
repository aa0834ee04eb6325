"""What Lingvo does in custom ops, done with stock ones or on the host."""

from ciklo.core.ported.decoding import hyps as hyps_pb2
from ciklo.core.ported.inputs.mass import mass
from ciklo.core.ported.inputs.ops import Numbers
from ciklo.core.ported.inputs.ops import Tokenized
from ciklo.core.ported.inputs.ops import ascii_to_token_id
from ciklo.core.ported.inputs.ops import bpe_ids_to_words
from ciklo.core.ported.inputs.ops import bpe_words_to_ids
from ciklo.core.ported.inputs.ops import cached_call
from ciklo.core.ported.inputs.ops import id_to_ascii
from ciklo.core.ported.inputs.ops import ml_perf_subword_id_to_string
from ciklo.core.ported.inputs.ops import ngram_id_to_token
from ciklo.core.ported.inputs.ops import random_permutation_sequence
from ciklo.core.ported.inputs.ops import static_map_int_int
from ciklo.core.ported.inputs.ops import static_map_int_string
from ciklo.core.ported.inputs.ops import static_map_string_int
from ciklo.core.ported.inputs.ops import str_to_vocab_tokens
from ciklo.core.ported.inputs.ops import token_in_vocab
from ciklo.core.ported.inputs.ops import vocab_id_to_token
from ciklo.core.ported.inputs.ops import vocab_token_to_id
from ciklo.core.ported.inputs.packing import apply_packing
from ciklo.core.ported.inputs.packing import pack_sequences
from ciklo.core.ported.inputs.packing import pack_single_sequence
from ciklo.core.ported.utils.asserts import assert_same_dim0
from ciklo.core.tensors.checks import assert_shape_match
