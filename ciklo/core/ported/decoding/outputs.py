"""What a beam search returns."""

from collections.abc import Sequence
import functools
import math
from typing import Any, NamedTuple

import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.decoding import rows
from ciklo.core.tensors import shapes


class BeamSearchDecodeOutput(NamedTuple):
  """The hypotheses that have ended, the best first. A place without one has length and score 0.

  Attributes:
    topk_hyps: [batch, width], each a serialised `Hypothesis`. They are computed only if they are
      read, so a step that takes no more than their static shape can be compiled.
    topk_ids: [batch * width, steps], an example's next to each other, with zeros after the end.
    topk_lens: [batch * width], the closing id included.
    topk_scores: [batch, width], normalised. NaN where an example's log-probabilities were.
    topk_decoded: None, or their texts.
    other_states: the decoder's states after the last step.
    topk_alignment: a dict that a search of the user's may fill.
  """

  topk_hyps: Any
  topk_ids: Any
  topk_lens: Any
  topk_scores: Any
  topk_decoded: Any
  other_states: Any = None
  topk_alignment: Any = {}  # noqa: RUF012  It is the default that users compare with.


def MergeBeamSearchOutputs(
  max_hyps_per_beam: int, beam_search_outputs: Sequence[BeamSearchDecodeOutput]
) -> BeamSearchDecodeOutput:
  """Returns each example's best hypotheses of several searches, with `topk_scores` as a vector.

  `other_states` and `topk_alignment` are those of the first.
  """
  batch = shapes.GetShape(beam_search_outputs[0].topk_hyps)[0]
  widths = [
    shapes.GetShape(shapes.HasShape(x.topk_hyps, [batch, -1]))[1] for x in beam_search_outputs
  ]
  joined = {}
  for name in BeamSearchDecodeOutput._fields[:5]:
    values = [getattr(x, name) for x in beam_search_outputs]
    if all(x is None for x in values):
      continue
    if any(x is None for x in values):
      raise errors.UserError(f'only some of the outputs to be merged have {name}.')
    rest = []
    if name == 'topk_ids':
      sizes = [shapes.GetShape(x)[-1] for x in values]
      rest = [functools.reduce(tf.maximum if any(map(tf.is_tensor, sizes)) else max, sizes)]
      values = [shapes.PadSequenceDimension(x, rest[0], 0, axis=-1) for x in values]
    pairs = zip(values, widths, strict=True)
    joined[name] = tf.concat([tf.reshape(x, [batch, width, *rest]) for x, width in pairs], 1)
  ranks = tf.where(joined['topk_lens'] > 0, joined['topk_scores'], -math.inf)
  best = tf.math.top_k(ranks, max_hyps_per_beam).indices
  merged = {name: rows.Pick(x, best) for name, x in joined.items()}
  for name in merged.keys() - {'topk_hyps'}:
    rest = shapes.GetShape(merged[name])[2:]
    merged[name] = tf.reshape(merged[name], [batch * max_hyps_per_beam, *rest])
  return beam_search_outputs[0]._replace(**merged)
