"""The standard layers. Each lives in the module it is imported from."""

from ciklo.core.layers.adapters import LowRank
from ciklo.core.layers.attention.rotary import RotaryPositionalEmbeddingLayer
from ciklo.core.layers.conv import Conv2DLayer
from ciklo.core.layers.conv import Conv2DLayer as ConvLayer
from ciklo.core.layers.dropout import DropoutLayer
from ciklo.core.layers.dropout import DropoutLayer as DeterministicDropoutLayer
from ciklo.core.layers.embedding import EmbeddingLayer
from ciklo.core.layers.embedding import PositionalEmbeddingLayer
from ciklo.core.layers.embedding import SimpleEmbeddingLayer
from ciklo.core.layers.experts import MixtureOfExperts
from ciklo.core.layers.linear import FCLayer
from ciklo.core.layers.linear import FeedForwardNet
from ciklo.core.layers.linear import ProjectionLayer
from ciklo.core.layers.memory import SegmentMemory
from ciklo.core.layers.normalization import BatchNormLayer
from ciklo.core.layers.normalization import LayerNorm
from ciklo.core.layers.pooling import PoolingLayer
from ciklo.core.layers.softmax import SharedSoftmaxLayer
from ciklo.core.layers.softmax import SimpleFullSoftmax
