"""Transformers in cells, through which a batch passes in parts."""

from ciklo.core.ported.sharded.blocks import DeterministicWeightsLayer
from ciklo.core.ported.sharded.blocks import GPipeEvolvedTransformerDecoderLayer
from ciklo.core.ported.sharded.blocks import GPipeEvolvedTransformerEncoderLayer
from ciklo.core.ported.sharded.blocks import GPipeTransformerLayer
from ciklo.core.ported.sharded.cells import FeatureExtractionLayer
from ciklo.core.ported.sharded.cells import PipeliningLayer
from ciklo.core.ported.sharded.ends import GPipeBatchMajorTransformerEmbeddingLayer
from ciklo.core.ported.sharded.ends import GPipeBatchMajorTransformerSoftmaxLayer
from ciklo.core.ported.sharded.ends import GPipeTransformerEmbeddingLayer
from ciklo.core.ported.sharded.ends import GPipeTransformerSoftmaxLayer
from ciklo.core.ported.sharded.transformers import GPipeBatchMajorTransformerStack
from ciklo.core.ported.sharded.transformers import GPipeEvolvedTransformerStack
from ciklo.core.ported.sharded.transformers import GPipeTransformerStack
