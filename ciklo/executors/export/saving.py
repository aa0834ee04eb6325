"""Writes subgraphs, with the arrays that they take, as a SavedModel."""

from collections.abc import Mapping
import tempfile
from typing import Any

import numpy as np
import tensorflow as tf

from ciklo.core.base import errors
from ciklo.executors.base import failed_writes
from ciklo.executors.export import subgraphs
from ciklo.executors.session import sessions

DEFAULT = 'serving_default'
_MAX_GRAPH_BYTES = 2000 << 20
_v1 = tf.compat.v1


def SignatureName(subgraph: str) -> str:
  """Returns the name that a server knows a subgraph by."""
  return DEFAULT if subgraph == 'default' else subgraph


def CheckFitsAGraph(size: int, purpose: str) -> None:
  """Raises UserError if so many bytes of weights cannot be constants."""
  if size > _MAX_GRAPH_BYTES:
    raise errors.UserError(f'the weights are too large {purpose}: a graph holds less than 2 GiB.')


def Save(
  built: subgraphs.Subgraphs,
  stored: Mapping[str, np.ndarray],
  out: str,
  freeze: bool = False,
  guarantee_const: bool = False,
) -> None:
  """`stored` has an array for each of `built.weights`, which is cast to the type needed."""
  if freeze:
    CheckFitsAGraph(sum(x.nbytes for x in stored.values()), 'to freeze')
  nodes = {f'{node.name}:0': node for node in built.graph_def.node}
  with tf.Graph().as_default() as graph:
    kept, inputs, feed = {}, {}, {}
    for name, placeholder in built.weights.items():
      value = stored[name]
      if freeze:
        tensor = tf.constant(value, name=name)
      else:
        first = _v1.placeholder_with_default(tf.zeros(value.shape, value.dtype), value.shape)
        kept[name], feed[first] = tf.Variable(first, trainable=False, name=name), value
        tensor = kept[name].read_value()
      tensor = tf.guarantee_const(tensor) if guarantee_const else tensor
      inputs[placeholder] = tf.cast(tensor, tf.as_dtype(nodes[placeholder].attr['dtype'].type))
    tf.import_graph_def(built.graph_def, inputs, name='model')

    def Described(names: Mapping[str, str]) -> dict[str, Any]:
      tensors = {key: graph.get_tensor_by_name(f'model/{name}') for key, name in names.items()}
      return {
        key: _v1.TensorInfo(
          name=x.name, dtype=x.dtype.as_datatype_enum, tensor_shape=x.shape.as_proto()
        )
        for key, x in tensors.items()
      }

    signatures = {
      SignatureName(name): _v1.saved_model.build_signature_def(
        Described(feeds), Described(fetches), tf.saved_model.PREDICT_METHOD_NAME
      )
      for name, (fetches, feeds) in built.signatures.items()
    }
    with sessions.Open(graph, sessions.CpuConfig()) as session:
      session.run([variable.initializer for variable in kept.values()], feed)
      with failed_writes.Explained(f'a first copy of the export in {tempfile.gettempdir()}'):
        builder = _v1.saved_model.Builder(out)
        builder.add_meta_graph_and_variables(
          session,
          [tf.saved_model.SERVING],
          signatures,
          [graph.get_tensor_by_name(f'model/{name}') for name in built.assets] or None,
          clear_devices=True,
          main_op=tf.group([graph.get_operation_by_name(f'model/{x}') for x in built.initializers]),
          strip_default_attrs=True,
          saver=_v1.train.Saver(kept, sharded=True, allow_empty=True),
        )
        builder.save()
