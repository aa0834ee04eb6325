"""Layers whose params can be written, as an experiment's file does, but which cannot be built."""

from ciklo.core.base import errors
from ciklo.core.config import hyperparams
from ciklo.core.model import base_layer


class Unbuilt(base_layer.BaseLayer):
  """A subclass declares the fields of Lingvo's class, and says in `WAY_OUT` what to use instead."""

  WAY_OUT = ''

  def __init__(self, params: hyperparams.Params) -> None:
    own = next(cls for cls in type(self).__mro__ if cls.__module__.startswith('ciklo.'))
    raise errors.UserError(f'Ciklo does not implement {own.__name__}. {self.WAY_OUT}')
