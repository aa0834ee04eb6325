"""Parts of a learner that only Lingvo's users ask for."""

from collections.abc import Mapping
from typing import Any

from typing_extensions import Self

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.model import base_layer
from ciklo.core.training import optimizer


class GradientCombiner(base_layer.BaseLayer):
  """Makes one gradient for each weight of a learner that has several losses."""

  def Combine(
    self, vmap: NestedMap, losses_and_gradients: Mapping[str, NestedMap]
  ) -> tuple[NestedMap, dict[str, Any]]:
    """Returns the gradients, nested as the weights are, and metrics.

    Args:
      vmap: the weights.
      losses_and_gradients: by a loss's name, its `loss_metric` as (value, weight), and its `grads`,
        which are nested as the weights are and None where it does not depend on one.
    """
    raise NotImplementedError(f'{type(self).__name__} does not define Combine.')


class XLAShardingAdafactorAccuGrad(optimizer.Adafactor):
  """Adafactor, without the accumulation that Lingvo's class adds."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params().Set(name='Adafactor')
    carried.Refused(p, 'Wrap the rule in `optimizer.Accumulator`.', num_micro_batches=1)
    return p
