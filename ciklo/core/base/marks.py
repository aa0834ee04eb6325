"""The custom calls by which a step asks the engine pjrt for what TensorFlow cannot express.

Importing this does not import TensorFlow.
"""

import json
from typing import NamedTuple

from ciklo.core.base import mesh as mesh_lib

# Returns its operand. Its text is `a+b;;c;` for the layout (('a', 'b'), (), ('c',)).
LAYOUT = 'ciklo_layout'
# Maps query, key and value [batch, time, heads, channels] to the output, like the query, and to
# float32 [batch, heads, queries] for the gradient. A last operand [batch, 1, queries, keys] may say
# which keys are visible.
ATTENTION = 'ciklo_attention'
# Maps the two results, the first one's gradient and the same operands to the three gradients.
ATTENTION_GRADIENT = 'ciklo_attention_gradient'


class Attention(NamedTuple):
  """The text of both calls for attention.

  Attributes:
    scale: the factor on the logits.
    causal: whether a query sees no later key.
    window: if set, and `causal`, how many keys a query sees up to its own, with that.
    layout: how the mesh cuts the query, the key and the value.
  """

  scale: float
  causal: bool
  window: int | None
  layout: mesh_lib.Layout

  def Text(self) -> str:
    """Returns what `Parse` reads."""
    return json.dumps(self)

  @classmethod
  def Parse(cls, text: str) -> 'Attention':
    """Reads a `Text`."""
    scale, causal, window, layout = json.loads(text)
    return cls(scale, causal, window, tuple(map(tuple, layout)))
