"""What the parts of an input tell the job through the graph that they build, and their iterator."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from ciklo.core.data import omissions

# Collections. A graph has an entry in:
PADS = 'ciklo/pads'  # if its batches are padded to a few lengths, or would be on request;
SIZES = 'ciklo/sizes'  # for each size that its batches are given;
UNEVEN = 'ciklo/uneven'  # if they differ in size by design, so that they may not be cut anew;
UNWEIGHTED = 'ciklo/unweighted'  # for each `GenericInput` that reads its files as one source;
PARALLEL = 'ciklo/parallel'  # if it would process examples one by one, given an entry in
SERIAL = 'ciklo/serial'  # this, which a job adds where random numbers would else be raced for.


def InJob() -> bool:
  """Whether a job is building the input. It starts all iterators, and evaluates until the end."""
  return omissions.Current() is not None


def Note(collection: str, value: Any = True) -> None:
  """Adds to a collection of the outermost graph."""
  if InJob():
    with tf.init_scope():
      tf.compat.v1.add_to_collection(collection, value)


def Count(collection: str) -> int:
  """Returns how often `Note` has added to a collection."""
  with tf.init_scope():
    return len(tf.compat.v1.get_collection(collection))


def NoteSizes(sizes: Sequence[int]) -> None:
  """Tells the size of each bucket's batches."""
  for size in sizes:
    Note(SIZES, int(size))
  if len(set(sizes)) > 1:
    Note(UNEVEN)


def MapArgs(calls: int = tf.data.AUTOTUNE) -> dict[str, Any]:
  """Returns arguments for `Dataset.map`, with which it works in parallel if that repeats."""
  if calls == 1 or tf.compat.v1.get_collection(SERIAL):
    return {'num_parallel_calls': None, 'deterministic': None}
  Note(PARALLEL)
  return {'num_parallel_calls': calls, 'deterministic': True}


def WithinBound(
  examples: tf.data.Dataset, key_of: Callable[..., Any], bound: int, tally: omissions.Tally | None
) -> tf.data.Dataset:
  """Keeps the examples whose key is from 0 to `bound`, and counts those above."""
  message = (
    f'leaves out examples past its last bucket, {bound}: {{count}}. '
    'To keep them, end bucket_upper_bound with {need} or more.'
  )

  @tf.autograph.experimental.do_not_convert
  def Fits(*example: Any) -> tf.Tensor:
    own = key = key_of(*example)
    if tally:
      key = omissions.When(own > bound, lambda: tally.Note(message, own), own)
    return (key >= 0) & (key <= bound)

  return examples.filter(Fits)


class Cursor:
  """An iterator that needs no initialiser run, eagerly or in a graph."""

  def __init__(self, dataset: tf.data.Dataset) -> None:
    self._dataset, self._start = dataset, None
    if tf.executing_eagerly():
      self._iterator = iter(dataset)
      return
    self._iterator = own = tf.compat.v1.data.make_initializable_iterator(dataset)
    self._start = own.initializer
    if InJob():
      return
    data, handle = own.initializer.inputs
    started = tf.raw_ops.VarHandleOp(dtype=tf.bool, shape=[], shared_name=own.initializer.name)

    def Start() -> tf.Tensor:
      with tf.control_dependencies([tf.raw_ops.MakeIterator(dataset=data, iterator=handle)]):
        marked = tf.raw_ops.AssignVariableOp(resource=started, value=True)
      with tf.control_dependencies([marked]):
        return tf.constant(True)

    self._start, fresh = Start().op, ~tf.raw_ops.VarIsInitializedOp(resource=started)
    self._iterator = tf.compat.v1.data.Iterator(
      omissions.When(fresh, Start, handle),
      self._start,
      own.output_types,
      own.output_shapes,
      own.output_classes,
    )

  def get_next(self) -> Any:
    """Returns the next element."""
    return self._iterator.get_next()

  def Reset(self, sess: Any) -> None:
    """Goes back to the first element."""
    if self._start is None:
      self._iterator = iter(self._dataset)
    else:
      (sess or tf.compat.v1.get_default_session()).run(self._start)
