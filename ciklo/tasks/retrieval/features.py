"""What a tower reads: from a batch in a job, and from placeholders in an export."""

from collections.abc import Hashable, Sequence
import hashlib
from typing import Any

import numpy as np
import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.inputs import base_input_generator
from ciklo.core.inputs import sequence_input
from ciklo.core.summaries import plot
from ciklo.core.text import notices
from ciklo.tasks.image import examples


class Arrays:
  """Fields of the batch, which are the encoder's arguments. Bytes are pixels, scaled to [0, 1]."""

  def __init__(self, owner: str, paths: Sequence[str], id_path: str) -> None:
    """`owner` names the tower's config in messages."""
    self._owner, self._paths, self._id_path = owner, paths, id_path

  def Arguments(self, batch: NestedMap) -> list[tf.Tensor]:
    """Returns what the encoder takes after `theta`."""
    found = (tf.convert_to_tensor(self._Field(batch, x, 'input_features')) for x in self._paths)
    return [tf.image.convert_image_dtype(x, tf.float32) if _IsPixels(x) else x for x in found]

  def Identity(self, batch: NestedMap) -> list[Any]:
    """Returns tensors [batch, ...] whose rows are equal for equal items."""
    if self._id_path:
      return [self._Field(batch, self._id_path, 'id_feature')]
    return [self._Field(batch, path, 'input_features') for path in self._paths]

  def ForHost(self, batch: NestedMap) -> NestedMap:
    """Returns what `Key` and `Describe` need of a batch."""
    return NestedMap(identity=self.Identity(batch))

  def Key(self, out: NestedMap, row: int) -> Hashable:
    """Returns what tells a decoded item from any other."""
    return hashlib.sha256(b''.join(np.asarray(x[row]).tobytes() for x in out.identity)).digest()

  def Describe(self, out: NestedMap, row: int) -> dict[str, Any]:
    """Returns what the records show of a decoded item."""
    return {'id': out.identity[0][row].tolist()} if self._id_path else {}

  def Served(self, source: Any) -> tuple[dict[str, tf.Tensor], list[tf.Tensor], dict[str, Any]]:
    """Returns an export's placeholders by name, their `Arguments`, and any further outputs."""
    if not isinstance(source, base_input_generator.IndexedInputGenerator):
      raise errors.UserError(
        f'an export of {self._owner} takes its shapes from the ExampleSpec of an '
        f'IndexedInputGenerator, which {type(source).__name__} is not. Or define Inference().'
      )
    specs, placeholders, arguments = source.ExampleSpec(), {}, []
    for path in self._paths:
      if _IsPixels(spec := self._Field(specs, path, 'input_features')):
        given, checked = examples.ServedImages(spec)
      else:
        given = checked = tf.compat.v1.placeholder(spec.dtype, [None, *spec.shape])
      placeholders[path.replace('.', '_')] = given
      arguments.append(checked)
    return placeholders, arguments, {}

  def _Field(self, batch: NestedMap, path: str, field: str) -> Any:
    fields = dict(batch.FlattenItems())
    if path not in fields:
      raise errors.UserError(
        f"{self._owner}.{field} names '{path}', but a batch has {', '.join(fields)}."
      )
    return fields[path]


class Text(Arrays):
  """A tokenised column of a `SequenceInput`. The encoder takes its ids and their paddings."""

  def __init__(self, owner: str, column: str, id_path: str, eos_id: int) -> None:
    super().__init__(owner, [f'{column}.labels', f'{column}.paddings'], id_path)
    self._column, self._eos_id = column, eos_id

  def ForHost(self, batch: NestedMap) -> NestedMap:
    own = batch[self._column]
    cut = notices.Unfinished(own.labels, tf.reduce_sum(own.segment_ids, 1), self._eos_id)
    return NestedMap(super().ForHost(batch) if self._id_path else {}, text=own.text, cut=cut)

  def Key(self, out: NestedMap, row: int) -> Hashable:
    # Not its tokens: two texts that the tokenizer cannot tell apart are a tie, and no duplicate.
    return super().Key(out, row) if self._id_path else out.text[row]

  def Describe(self, out: NestedMap, row: int) -> dict[str, Any]:
    shown = super().Describe(out, row) | {'text': plot.ToUnicode(out.text[row])}
    return notices.Noted(shown, cut=out.cut[row])

  def Served(self, source: Any) -> tuple[dict[str, tf.Tensor], list[tf.Tensor], dict[str, Any]]:
    text = tf.compat.v1.placeholder(tf.string, [None])
    given = source.InGraph(text, source.COLUMNS.index(self._column))
    return {'text': text}, [given.labels, given.paddings], {notices.KEY: given.notices}


def Of(owner: str, config: Any, source: Any) -> Arrays:
  """Returns the features that an `EncoderConfig` names. `source` is the input's params."""
  given = config.input_features
  paths = list(given) if isinstance(given, (list, tuple)) else [given]
  if not paths or not all(path and isinstance(path, str) for path in paths):
    raise errors.UserError(
      f'{owner}.input_features is {given!r}; it has to name a column of text or a field of the '
      'batch, or be a list of fields.'
    )
  if source and issubclass(source.cls, sequence_input.SequenceInput):
    if 'packed_input' in source and source.packed_input:
      raise errors.UserError('a tower takes one text in each row; set input.packed_input : False.')
    if len(paths) == 1 and paths[0] in source.cls.COLUMNS:
      return Text(owner, paths[0], config.id_feature, source.tokenizer.target_eos_id)
  return Arrays(owner, paths, config.id_feature)


def _IsPixels(x: Any) -> bool:
  return x.dtype == tf.uint8
