"""What every layer inherits."""

from ciklo.core import layers
from tests.support import twins


@twins.Case({}, {'activation': 'TANH', 'weight_norm': True})
def Dense(fields):
  layer = twins.Layer(layers.FCLayer.Params(), input_dim=3, output_dim=4, **fields)
  return layer.FProp(layer.theta, twins.Input('x', 2, 3))
