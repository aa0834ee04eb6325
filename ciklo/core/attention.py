"""Time-major attention layers. Each lives in the module it is imported from."""

from ciklo.core.layers.attention.additive import AdditiveAttention
from ciklo.core.layers.attention.additive import CoverageAttention
from ciklo.core.layers.attention.additive import ForwardAttention
from ciklo.core.layers.attention.time_major import BaseAttentionLayer
from ciklo.core.ported.attention.dot_product import DotProductAttention
from ciklo.core.ported.attention.heads import MultiHeadedAttention
from ciklo.core.ported.attention.location import LocationSensitiveAttention
from ciklo.core.ported.attention.location import MergeSourcePaddingWithPerStepSourcePadding
from ciklo.core.ported.attention.merging import MergerLayer
from ciklo.core.ported.attention.merging import MultiSourceAttention
from ciklo.core.ported.attention.monotonic import GmmMonotonicAttention
from ciklo.core.ported.attention.monotonic import MonotonicAttention
from ciklo.core.ported.attention.monotonic import MonotonicAttentionProb
from ciklo.core.ported.attention.monotonic import SafeCumprod
