"""Quantisation-aware training: the marks of a layer, and the domains that round them."""

from ciklo.core.layers.fake_quant import FakeQDomain
from ciklo.core.layers.fake_quant import PassiveAsymQDomain
from ciklo.core.layers.integer import IntegerQDomain
from ciklo.core.layers.qdomain import QDistribution
from ciklo.core.layers.qdomain import QDomain
from ciklo.core.layers.quantizable import QuantizableLayer
from ciklo.core.ported.layers.scheduled import FakeQuantizationSchedule
from ciklo.core.ported.layers.scheduled import SymmetricScheduledClipQDomain
from ciklo.core.ported.recurrent.clipping import BaseClippingCapSchedule
from ciklo.core.ported.recurrent.clipping import IdentityClippingCapSchedule
from ciklo.core.ported.recurrent.clipping import LinearClippingCapSchedule
