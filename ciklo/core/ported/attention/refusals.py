"""Checks of an attention's params and state, with the types of error that Lingvo's users expect."""

from typing import Any

from ciklo.core.base import errors
from ciklo.core.model import base_layer


class Unsupported(errors.Refused, NotImplementedError):
  """A setting for which Lingvo raises AssertionError or NotImplementedError."""


def Require(layer: base_layer.BaseLayer, holds: object, field: str, wanted: str) -> None:
  """Unless `holds`, reports that a field of `layer` has to be `wanted`."""
  try:
    if not holds:
      layer.check.Fail(field, wanted)
  except errors.UserError as error:
    raise Unsupported(*error.args) from None


def RequirePlainWeights(layer: base_layer.BaseLayer) -> None:
  """Refuses dropout and segments, for an attention whose state follows its weights."""
  p, why = layer.params, 'in an attention that keeps its place in the source'
  Require(layer, not p.atten_dropout_prob, 'atten_dropout_prob', f'0 {why}')
  Require(layer, not p.packed_input, 'packed_input', f'False {why}')


def State(layer: base_layer.BaseLayer, attention_state: Any) -> Any:
  """Returns the state of an attention that cannot do without one."""
  if attention_state is None:
    raise errors.UserError(f'{layer.path} needs an attention_state; begin with ZeroAttentionState.')
  return attention_state
