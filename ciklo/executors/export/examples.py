"""Inputs for a subgraph, on which an export is calibrated and compared with the run's model."""

from collections.abc import Callable, Mapping, Sequence
import contextlib
import itertools
from typing import Any

import numpy as np
import tensorflow as tf

from ciklo.core.base import cluster_factory
from ciklo.core.base import errors
from ciklo.core.inputs import text_input
from ciklo.core.task import experiment as experiment_lib
from ciklo.executors.inputs import streams

Specs = Mapping[str, tf.TensorSpec]
Batch = dict[str, np.ndarray]
# Gives up to so many examples for some inputs, each without the axis of the batch, or a UserError.
Reader = Callable[[Specs, int], Sequence[Mapping[str, Any]]]

# A model of strings may have a search to run for each.
_OF_NUMBERS, _OF_STRINGS, _BATCH_SIZE = 512, 32, 16


def Batches(read: Reader, specs: Specs) -> list[Batch]:
  """Returns batches of a subgraph's inputs. An input without axes has its first example's value."""
  if not specs:
    return [{}]
  most = _OF_STRINGS if any(x.dtype == tf.string for x in specs.values()) else _OF_NUMBERS
  rows = [{k: Row(k, x[k], spec) for k, spec in specs.items()} for x in read(specs, most)]
  fixed = next((x.shape[0] for x in specs.values() if x.shape.rank and x.shape[0]), None)
  size, found = fixed or _BATCH_SIZE, []

  def Kind(row: Batch) -> list[Any]:
    return [x.item() if specs[k].shape.rank == 0 else x.shape for k, x in row.items()]

  for alike in [list(x) for _, x in itertools.groupby(rows, Kind)]:
    for group in (alike[i : i + size] for i in range(0, len(alike), size)):
      if len(group) == size or not fixed:
        stacked = {k: np.stack([row[k] for row in group]) for k in specs}
        found.append({k: x[0, ...] if specs[k].shape.rank == 0 else x for k, x in stacked.items()})
  if not found:
    raise errors.UserError('there are too few examples for a batch.')
  return found


def Given(arrays: Mapping[str, Any]) -> Reader:
  """Returns a reader of arrays [examples, ...], by the names of the inputs."""

  def Read(specs: Specs, most: int) -> list[dict[str, Any]]:
    if missing := sorted(specs.keys() - arrays.keys()):
      raise errors.UserError(f'the examples lack {missing}.')
    try:
      rows = zip(*(arrays[name] for name in specs), strict=True)
      return [dict(zip(specs, row, strict=True)) for row in itertools.islice(rows, most)]
    except (TypeError, ValueError):
      raise errors.UserError(f'the examples need as many of each of {list(specs)}.') from None

  return Read


def OfTraining(experiment: experiment_lib.Experiment, logdir: str) -> Reader:
  """Returns a reader of the training data, as evaluation would see it.

  An input gets the field of its name, and the one input of a text model the first column.
  """
  name = experiment.schedule.train_program.dataset_name

  def Read(specs: Specs, most: int) -> Sequence[Mapping[str, Any]]:
    p = experiment.Input(name)
    with cluster_factory.Cluster(True, logdir=logdir):
      texts = [x.dtype for x in specs.values()] == [tf.string]
      if texts and issubclass(p.cls, text_input.TextInput) and 'image' not in specs:
        return [dict.fromkeys(specs, x) for x in _Texts(p.Instantiate(), most)]
      source = streams.MakeSource(name, p)
      fields = dict(source.spec.FlattenItems())
      if missing := sorted(specs.keys() - fields.keys()):
        raise errors.UserError(f"a batch of '{name}' has no field '{missing[0]}'.")
      rows, most = list[Mapping[str, Any]](), int(min(most, source.Size() or most))
      with source.Open(0) as read:
        while len(rows) < most and (stack := read(1))[1]:
          batch = {
            k: _AsServed(k, x[0], specs[k]) for k, x in stack[0].FlattenItems() if k in specs
          }
          rows += Given(batch)(specs, min(stack[1], most - len(rows)))
      return rows

  return Read


def _Texts(generator: text_input.TextInput, most: int) -> list[str]:
  with contextlib.closing(generator.sources[0].files.Read()) as records:  # type: ignore[type-var]
    values = (record.values[0] for record in itertools.islice(records, 100 * most))
    texts = (x for x in values if isinstance(x, str) and x.strip())
    if found := list(itertools.islice(texts, most)):
      return found
  raise errors.UserError('the first column of the training files holds no plain texts.')


def _AsServed(name: str, field: np.ndarray, spec: tf.TensorSpec) -> np.ndarray:
  """An input of floats takes an image from 0 to 1, as `ciklo predict` gives it."""
  scaled = 'image' in name and field.dtype.kind == 'u' and spec.dtype.is_floating
  return field / np.iinfo(field.dtype).max if scaled else field


def Row(name: str, value: Any, spec: tf.TensorSpec) -> np.ndarray:
  """Is `Checked` for one example."""
  shape = spec.shape[1:] if spec.shape.rank else spec.shape
  return Checked(name, value, tf.TensorSpec(shape, spec.dtype))


def Checked(name: str, value: Any, spec: tf.TensorSpec) -> np.ndarray:
  """Returns a value as an array for an input, or raises UserError if that would change it."""
  wanted = f"'{name}' takes {spec.dtype.name} values in the shape {spec.shape}"
  try:
    array = np.asarray(value, object if spec.dtype == tf.string else None)
    if spec.dtype == tf.string:
      texts = [x if isinstance(x, bytes) else str.encode(x) for x in array.flat]
      result = np.array(texts, object).reshape(array.shape)
    else:
      with np.errstate(all='ignore'):
        result = array.astype(spec.dtype.as_numpy_dtype)
      same = np.isfinite(result) if spec.dtype.is_floating else result == array
      if array.dtype.kind not in 'biuf' or not same.all():
        raise ValueError
  except (TypeError, ValueError, OverflowError):
    raise errors.UserError(f'{wanted}, not {errors.Excerpt(repr(value))}.') from None
  if not spec.shape.is_compatible_with(result.shape):
    raise errors.UserError(f'{wanted}, not {result.shape}.')
  return result
