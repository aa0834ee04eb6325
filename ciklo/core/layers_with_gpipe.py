"""Transformers in cells, through which a batch passes in parts."""

from ciklo.core.ported.sharded.cells import FeatureExtractionLayer
from ciklo.core.ported.sharded.cells import PipeliningLayer
