"""Tokenizers. Each lives in the module it is imported from."""

from ciklo.core.ported.inputs.tokenizers import BpeTokenizer
from ciklo.core.ported.inputs.tokenizers import VocabFileTokenizer
from ciklo.core.text.ascii import AsciiTokenizer
from ciklo.core.text.spans import BertTokenizer
from ciklo.core.text.spans import PunctuatedTokenizer
from ciklo.core.text.subwords import SentencePieceTokenizer
from ciklo.core.text.subwords import WpmTokenizer
from ciklo.core.text.tokenizer import BaseTokenizer
from ciklo.core.text.word_lists import CharTokenizer
from ciklo.core.text.word_lists import IdTokenizer
from ciklo.core.text.word_lists import WordTokenizer
