"""BLEU, and the joining of word pieces."""

from ciklo.core.ported.decoding.scorers import BleuScorer
from ciklo.core.ported.decoding.scorers import NGrams
from ciklo.core.ported.decoding.scorers import Unsegmenter
