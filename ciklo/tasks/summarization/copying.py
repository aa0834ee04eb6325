"""What the models that copy share."""

import tensorflow as tf

from ciklo.core.base.nested_map import NestedMap
from ciklo.core.layers import linear
from ciklo.core.layers import softmax as softmax_lib
from ciklo.core.tensors import border
from ciklo.core.tensors import shapes
from ciklo.tasks.summarization import mixture
from ciklo.tasks.summarization import summarizer


def ByExample(x: tf.Tensor, src: NestedMap) -> tf.Tensor:
  """Maps a search's [rows, ...] to [batch, hypotheses, ...]."""
  grouped = tf.reshape(x, [-1, shapes.GetShape(src.ids)[0], *x.shape[1:]])
  return tf.transpose(grouped, [1, 0, *range(2, x.shape.rank + 1)])


def ByRow(x: tf.Tensor) -> tf.Tensor:
  """Maps [batch, hypotheses, channels] back to [rows, channels]."""
  return tf.reshape(tf.transpose(x, [1, 0, 2]), [-1, x.shape[-1]])


def _Stages(out: NestedMap) -> dict[str, NestedMap]:
  return {**({'draft': out.draft} if 'draft' in out else {}), 'hypothesis': out}


class Copier(summarizer.Summarizer):
  """Trains on a `CopyInput`. A subclass calls `_CreateOutput` and defines `_Force`."""

  def _CreateOutput(self, dim: int) -> None:
    softmax = softmax_lib.SimpleFullSoftmax.Params()
    self.CreateChild('softmax', softmax.Set(input_dim=dim, num_classes=self.input.num_generated))
    gate = linear.FCLayer.Params().Set(input_dim=dim, output_dim=1, activation='NONE')
    self.CreateChild('gate', gate)

  def _Mixture(
    self, theta: NestedMap, x: tf.Tensor, attention: tf.Tensor, src: NestedMap
  ) -> mixture.Mixture:
    logits, gate = self.softmax.Logits(theta.softmax, x), self.gate.FProp(theta.gate, x)
    return mixture.Mixture(logits, gate, attention, src.copy_ids, src.paddings)

  def _TokenIds(self, ids: tf.Tensor, src: NestedMap) -> tf.Tensor:
    """Maps copy ids [batch, steps] to the tokenizer's."""
    places = ids - self.input.num_generated
    return tf.where(places < 0, ids, tf.gather(src.ids, tf.maximum(places, 0), batch_dims=1))

  def _Read(self, ids: tf.Tensor, encoded: tf.Tensor, src: NestedMap) -> tf.Tensor:
    """Returns the mean encoding of each id's places in the source (Gu et al., 2016).

    With it a decoder knows where it is, even after a word that it has no embedding for.
    """
    matches = mixture.Matches(ids, src.copy_ids, src.paddings)
    shares = matches / tf.maximum(tf.reduce_sum(matches, -1, keepdims=True), 1)
    return tf.matmul(tf.cast(shares, encoded.dtype), encoded)

  def _Force(
    self, theta: NestedMap, encoded: tf.Tensor, src: NestedMap, labels: tf.Tensor
  ) -> mixture.Mixture:
    """Returns the distribution of each of `labels` [batch, steps], given those before it."""
    raise NotImplementedError

  def _LogProbs(
    self, theta: NestedMap, encoded: tf.Tensor, src: NestedMap, labels: tf.Tensor
  ) -> tf.Tensor:
    return self._Force(theta, encoded, src, labels).Of(labels)

  def _Finish(
    self, theta: NestedMap, encoded: tf.Tensor, src: NestedMap, ids: tf.Tensor, length: tf.Tensor
  ) -> NestedMap:
    return self._Located(ids, self._Force(theta, encoded, src, ids))

  def _Located(self, ids: tf.Tensor, given: mixture.Mixture) -> NestedMap:
    """Finds the token of the source that each id was copied from; `places` is below 0 for none."""
    attention = tf.cast(given.attention, tf.float32)
    matches = mixture.Matches(ids, given.copy_ids, given.paddings)
    places = tf.argmax(matches * (1 + attention), -1, tf.int32) - 1  # Less the start.
    special = tf.equal(ids, self.input.tokenizer.eos_id)
    return NestedMap(ids=ids, places=tf.where(special, -1, places), attention=attention)

  def _Spell(self, row: NestedMap, part: NestedMap, steps: slice) -> str:
    return self.input.prepared_tokenizer.Spell(part.ids[steps], part.places[steps], row.source)

  def _Texts(self, row: NestedMap) -> dict[str, str]:
    parts = _Stages(row).items()
    return {name: self._Spell(row, x, slice(x.get('length', row.length))) for name, x in parts}

  def _TextsInGraph(self, out: NestedMap) -> dict[str, tf.Tensor]:
    spell = self.input.prepared_tokenizer.SpellInGraph
    [length], texts = border.Mark(length=out.length), {}
    for name, x in _Stages(out).items():
      ids, places = border.Mark(**{f'{name}_ids': x.ids, f'{name}_places': x.places})
      [own] = border.Mark(draft_length=x.length) if x is not out and 'length' in x else [length]
      texts[name] = spell(ids, own, places, out.source)
    return texts

  def _Labels(self, row: NestedMap) -> tuple[list[str], list[str]]:
    spans = self.input.prepared_tokenizer.Spans(row.source)[: row.attention.shape[1] - 2]
    outputs = [self._Spell(row, row, slice(i, i + 1)) or '</s>' for i in range(row.length)]
    return ['<s>', *(row.source[x.start : x.end] for x in spans), '</s>'], outputs
