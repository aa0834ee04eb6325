"""What a decoder gives a search, and what it gets back."""

from collections.abc import Callable, Sequence
import enum
import math
from typing import Any, NamedTuple

import tensorflow as tf

from ciklo.core.tensors import islands

# Maps (the last ids [rows], the step, a nest of [rows, ...]) to logits [rows, classes] and the next
# nest, of the same shapes. Row i belongs to the example i % batch.
StepFn = Callable[[tf.Tensor, tf.Tensor, Any], tuple[tf.Tensor, Any]]

# The log-probability of what cannot happen. Thousands of them still add up to a finite number.
IMPOSSIBLE = -1e30


def Possible(log_probs: tf.Tensor) -> tf.Tensor:
  """Whether each is a number, and no sum with `IMPOSSIBLE` in it."""
  return log_probs > IMPOSSIBLE / 2


def IsAmong(ids: tf.Tensor, wanted: int | Sequence[int]) -> tf.Tensor:
  """Returns whether each of `ids` is the wanted one, or one of them."""
  return tf.reduce_any(tf.equal(ids[..., None], tf.cast(wanted, ids.dtype)), -1)


class Problem(NamedTuple):
  """A batch to decode.

  Attributes:
    step: the decoder.
    state: its state before the first step, as a nest of [batch, ...].
    start_ids: [batch], its first input.
    eos_id: the id that ends an output, or several; -1 if none does.
    prompts: [batch, any length], ids that the outputs have to start with; -1 is a free choice.
    limits: [batch], the most ids in each output, from 1 to the search's own limit.
    offsets: [batch], the ids ahead of each output, which count for a beam's normalisation.
    ends: maps a step's next state and its time to [rows, classes], true for more ids that end.
  """

  step: StepFn
  state: Any
  start_ids: tf.Tensor
  eos_id: int | Sequence[int]
  prompts: tf.Tensor | None = None
  limits: tf.Tensor | None = None
  offsets: tf.Tensor | None = None
  ends: Callable[[Any, tf.Tensor], tf.Tensor] | None = None

  def LogProbs(self, ids: tf.Tensor, time: tf.Tensor, state: Any) -> tuple[tf.Tensor, Any]:
    """Takes a step, and returns float32 log-probabilities. A prompt's id is certain.

    A logit of -inf gives `IMPOSSIBLE`, even if all are, and those of +inf share all the mass.
    A row with a NaN is NaN throughout.
    """
    logits, state = self.step(ids, time, state)
    apart = islands.EvaluatesOpByOp() and islands.Repays(logits)
    log_probs = (islands.Compiled(_Normalized) if apart else _Normalized)(logits)
    if self.prompts is not None:
      given = tf.pad(self.prompts, [[0, 0], [0, 1]], constant_values=-1)
      forced = tf.gather(given, tf.minimum(time, tf.shape(given)[1] - 1), axis=1)
      forced = tf.tile(forced, [tf.shape(ids)[0] // tf.shape(forced)[0]])
      only = tf.one_hot(forced, log_probs.shape[-1], 0.0, IMPOSSIBLE)
      log_probs = tf.where(forced[:, None] >= 0, only, log_probs)
    return log_probs, state


def _Normalized(logits: tf.Tensor) -> tf.Tensor:
  logits = tf.cast(logits, tf.float32)
  log_probs = tf.nn.log_softmax(tf.minimum(logits, -IMPOSSIBLE))
  broken = tf.reduce_any(tf.math.is_nan(logits), -1, keepdims=True)
  usable = Possible(log_probs) & Possible(logits) & ~broken
  return tf.where(usable, log_probs, tf.where(broken, math.nan, IMPOSSIBLE))


class Ending(enum.IntEnum):
  """Why an output has ended."""

  END = 0  # With an id that ends one.
  STOP = 1  # With a stop string.
  LENGTH = 2  # At a limit.
  FAILED = 3  # The logits were NaN, or allowed no id.


class Hypotheses(NamedTuple):
  """The outputs for each example, the best first.

  A place without an output has length 0. Its score is NaN if the example's logits were, and
  otherwise `IMPOSSIBLE`.

  Attributes:
    ids: [batch, hypotheses, max_length], with zeros after the end.
    lengths: [batch, hypotheses], the closing `eos_id` included. One that was cut off has none.
    scores: [batch, hypotheses], log-probabilities, which beam search normalises by length.
  """

  ids: tf.Tensor
  lengths: tf.Tensor
  scores: tf.Tensor

  def CutOff(self, eos_id: int) -> tf.Tensor:
    """Returns [batch, hypotheses]: whether an output reached `max_length` without ending."""
    return tf.equal(self.lengths, tf.shape(self.ids)[-1]) & tf.not_equal(self.ids[..., -1], eos_id)


def Results(
  ids: tf.Tensor, lengths: tf.Tensor, log_probs: tf.Tensor, broken: tf.Tensor
) -> Hypotheses:
  """Returns hypotheses without the impossible ones, and those of `broken` [batch] examples."""
  real = Possible(log_probs) & ~broken[:, None]
  scores = tf.where(real, log_probs, tf.where(broken[:, None], math.nan, IMPOSSIBLE))
  return Hypotheses(tf.where(real[..., None], ids, 0), tf.where(real, lengths, 0), scores)


def Loop(
  go_on: Callable[[Any], tf.Tensor],
  body: Callable[[Any], Any],
  first: Any,
  shapes: Sequence[tf.TensorShape] | None = None,
) -> Any:
  """Runs `value = body(value)` while `go_on(value)`, without gradients.

  The leaves keep their shapes, or else stay within `shapes`.
  """
  start = [tf.stop_gradient(x) for x in tf.nest.flatten(first)]
  kept = [x.shape for x in start] if shapes is None else list(shapes)

  def Body(*flat: tf.Tensor) -> list[tf.Tensor]:
    new = tf.nest.flatten(body(tf.nest.pack_sequence_as(first, flat)))
    pairs = zip(new, kept, strict=True)
    return [x if x.dtype == tf.variant else tf.ensure_shape(x, shape) for x, shape in pairs]

  last = tf.compat.v1.while_loop(
    lambda *flat: go_on(tf.nest.pack_sequence_as(first, flat)),
    Body,
    start,
    shape_invariants=kept,
    parallel_iterations=1,
    back_prop=False,
  )
  return tf.nest.pack_sequence_as(first, last)
