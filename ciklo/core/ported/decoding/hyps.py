"""The message in which Lingvo returns a hypothesis, and its encoding with a stock op."""

from typing import Any

from google.protobuf import descriptor_pb2
from google.protobuf import descriptor_pool
from google.protobuf import message_factory
import tensorflow as tf

from ciklo.core.tensors import shapes

_NAME = 'tensorflow.lingvo.Hypothesis'


def _File() -> descriptor_pb2.FileDescriptorProto:
  file = descriptor_pb2.FileDescriptorProto(name='ciklo/hyps.proto', package='tensorflow.lingvo')
  outer: Any = file.message_type.add(name='Hypothesis')
  inner: Any = outer.nested_type.add(name='AttenVec')
  packed = {'label': 'LABEL_REPEATED', 'options': {'packed': True}}
  inner.field.add(name='prob', number=1, type='TYPE_FLOAT', **packed)
  fields: dict[str, Any] = {
    'beam_id': {'type': 'TYPE_INT32'},
    'ids': {'type': 'TYPE_INT32', **packed},
    'scores': {'type': 'TYPE_FLOAT', **packed},
    'atten_vecs': {'type': 'TYPE_MESSAGE', 'type_name': 'AttenVec', 'label': 'LABEL_REPEATED'},
    'normalized_score': {'type': 'TYPE_FLOAT'},
  }
  for number, (name, kind) in enumerate(fields.items(), 1):
    outer.field.add(name=name, number=number, **{'label': 'LABEL_OPTIONAL', **kind})
  return file


# A pool of its own, since a process may also have imported Lingvo's message.
_POOL = descriptor_pool.DescriptorPool()
_POOL.Add(_File())
Hypothesis: Any = message_factory.GetMessageClass(_POOL.FindMessageTypeByName(_NAME))
_SOURCE = b'bytes://' + descriptor_pb2.FileDescriptorSet(file=[_File()]).SerializeToString()


def Encode(
  ids: tf.Tensor,
  lengths: tf.Tensor,
  step_scores: tf.Tensor,
  scores: tf.Tensor,
  atten_probs: tf.Tensor | None,
) -> tf.Tensor:
  """Returns a serialised `Hypothesis` for each of [batch, width], and '' for those of length 0.

  Args:
    ids: [batch, width, steps].
    lengths: [batch, width].
    step_scores: [batch, width, steps].
    scores: [batch, width].
    atten_probs: [batch, width, steps, source_time], or None to leave them out.
  """
  batch, width = shapes.GetShape(lengths)
  one = tf.ones_like(lengths)
  fields = {
    'beam_id': (one, (one * tf.range(batch)[:, None])[..., None]),
    'ids': (lengths, ids),
    'scores': (lengths, step_scores),
  }
  if atten_probs is not None:
    *leading, source_time = shapes.GetShape(atten_probs)
    vectors = _Encode(f'{_NAME}.AttenVec', {'prob': (tf.fill(leading, source_time), atten_probs)})
    fields['atten_vecs'] = lengths, vectors
  fields['normalized_score'] = one, scores[..., None]
  return tf.reshape(tf.where(lengths > 0, _Encode(_NAME, fields), ''), [batch, width])


def _Encode(message: str, fields: dict[str, tuple[tf.Tensor, tf.Tensor]]) -> tf.Tensor:
  counts, values = zip(*fields.values(), strict=True)
  return tf.io.encode_proto(tf.stack(counts, -1), list(values), list(fields), message, _SOURCE)
