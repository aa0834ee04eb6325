"""Time-major attention layers. Each lives in the module it is imported from."""

from ciklo.core.layers.attention.additive import AdditiveAttention
from ciklo.core.layers.attention.additive import CoverageAttention
from ciklo.core.layers.attention.additive import ForwardAttention
