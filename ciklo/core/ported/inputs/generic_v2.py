"""Lingvo's other ways to call `GenericInput`."""

from collections.abc import Callable
import functools
from typing import Any

import tensorflow as tf

from ciklo.core.base import errors
from ciklo.core.inputs import generic_input


def SetAllowGenericInputV2InEager(allowed: bool = True) -> None:
  """Has no effect, since `GenericInput` always runs eagerly too."""


def IsGenericInputV2AllwedInEager() -> bool:
  """Is always true."""
  return True


def GenericInputV2Create(processor: Callable[..., Any], **kwargs: Any) -> tuple[Any, None, None]:
  """Returns the three arguments with which `GenericInputV2GetNext` reads one stream."""
  stream = functools.partial(
    generic_input.GenericInput, processor, generic_input_v2_key=object(), **kwargs
  )
  return stream, None, None


def GenericInputV2GetNext(resource: Any, out_types: Any, output_tmpl: Any) -> tuple[Any, tf.Tensor]:
  """Returns the next batch and its bucket keys."""
  return resource()


def ReplicatedGenericInput(
  processor: Callable[..., Any],
  num_replicas: int,
  replica_device_fn: Callable[[int], str],
  **kwargs: Any,
) -> tuple[Any, tf.Tensor]:
  """Joins the batches of several `GenericInput`s, each on the device for its number."""
  if num_replicas > 1 and len(set(kwargs.get('bucket_batch_limit', ()))) > 1:
    raise errors.Refused('ReplicatedGenericInput needs one bucket_batch_limit for all buckets.')
  key, parts = kwargs.pop('generic_input_v2_key', None), []
  for i in range(num_replicas):
    with tf.device(replica_device_fn(i)):
      own = None if key is None else (key, i)
      parts.append(generic_input.GenericInput(processor, generic_input_v2_key=own, **kwargs))
  return tf.nest.map_structure(lambda *fields: tf.concat(fields, 0), *parts)
