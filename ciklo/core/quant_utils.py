"""Lingvo's marks for quantisation, which Ciklo takes only while no domain is set."""

from ciklo.core.layers.quantizable import QDistribution
from ciklo.core.layers.quantizable import QuantizableLayer
from ciklo.core.ported.recurrent.clipping import BaseClippingCapSchedule
from ciklo.core.ported.recurrent.clipping import IdentityClippingCapSchedule
from ciklo.core.ported.recurrent.clipping import LinearClippingCapSchedule
