"""Examples for models that write by inserting tokens."""

from ciklo.core.ported.builders.canvas import SequenceAppendToken
from ciklo.core.ported.builders.canvas import SequenceConcat
from ciklo.core.ported.builders.canvas import SequenceTrimLastToken
from ciklo.core.ported.builders.canvas import SymbolInsertionLayer
