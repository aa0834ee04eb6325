"""`quant_utils` on the layers, and their masks."""

from unittest import mock

from ciklo import compat as tf
from ciklo.core import layers
from ciklo.core import pruning_utils
from ciklo.core import py_utils
from ciklo.core import quant_utils
from ciklo.core import rnn_cell
from tests.support import twins

_DENSE = {'input_dim': 4, 'output_dim': 6}
_CONV = {'filter_shape': (3, 2, 2, 3), 'filter_stride': (2, 1)}
_CELL = {'num_input_nodes': 4, 'num_output_nodes': 3, 'cell_value_cap': None}
_NET = {'input_dim': 4, 'hidden_layer_dims': [5, 3], 'activation': ['TANH', 'NONE']}
_CLASSES = {'input_dim': 4, 'num_classes': 6, 'num_shards': 2}


def _Passive(**fields):
  return quant_utils.PassiveAsymQDomain.Params().Set(**{'bits': 4, **fields})


def _Scheduled():
  p = quant_utils.SymmetricScheduledClipQDomain.Params()
  p.cc_schedule.Set(clip_start_step=2, clip_end_step=6, quant_start_step=8, bits=4)
  p.cc_schedule.Set(start_cap=0.9, end_cap=0.4)
  return p


def _Rows(layer):
  return layer.FProp(layer.theta, twins.Input('x', 2, 5, 4), twins.Paddings([5, 5], 5)[..., None])


def _Images(layer):
  return layer.FProp(layer.theta, twins.Input('images', 2, 6, 4, 2))


def _Logits(layer):
  return layer.Logits(layer.theta, twins.Input('x', 5, 4))


def _Lookup(layer):
  return layer.EmbLookup(layer.theta, twins.Ids('ids', 5, 2, 3))


def _Step(cell):
  sizes = {'m': cell.output_size, 'c': cell.hidden_size}
  state = py_utils.NestedMap({key: twins.Input(key, 2, size) for key, size in sizes.items()})
  inputs = py_utils.NestedMap(act=[twins.Input('x', 2, 4)], padding=tf.constant([[0.0], [1.0]]))
  return cell.FProp(cell.theta, state, inputs)[0]


_LAYERS = [
  (layers.FCLayer, _DENSE, _Rows),
  (layers.ProjectionLayer, {**_DENSE, 'batch_norm': True, 'activation': 'TANH'}, _Rows),
  (layers.Conv2DLayer, {**_CONV, 'bn_fold_weights': True}, _Images),
  (layers.SimpleFullSoftmax, _CLASSES, _Logits),
  (rnn_cell.LSTMCellSimple, {**_CELL, 'num_hidden_nodes': 5, 'forget_gate_bias': 0.5}, _Step),
  (layers.FeedForwardNet, _NET, _Rows),
  (layers.Conv2DLayer, {**_CONV, 'batch_norm': False, 'bias': True, 'activation': 'TANH'}, _Images),
  (
    layers.PoolingLayer,
    {'window_shape': (2, 2), 'window_stride': (2, 2), 'pooling_type': 'AVG'},
    _Images,
  ),
  (layers.SimpleEmbeddingLayer, {'vocab_size': 5, 'embedding_dim': 3}, _Lookup),
  (rnn_cell.LayerNormalizedLSTMCellSimple, {**_CELL, 'couple_input_forget_gates': True}, _Step),
]


def _With(given, domain, **more):
  cls, fields, run = given
  return run(twins.Layer(cls.Params(), **fields, **{'qdomain.default': domain}, **more))


@twins.Case(*_LAYERS)
def Passive(given):
  return _With(given, _Passive())


@twins.Case(_LAYERS[1], _LAYERS[2], _LAYERS[4], do_eval=True, compiles=False, slow=True)
def Evaluated(given):
  with py_utils.GlobalStepContext(tf.constant(9, tf.int64)):
    return _With(given, _Scheduled())


# Under XLA, one of the sums of products of levels is rounded to the next level.
@twins.Case(compiles=False)
def Separable():
  fields = {**_CONV, 'filter_stride': (1, 1), 'batch_norm': False}
  return _With((layers.SeparableConv2DLayer, fields, _Images), _Passive())


@twins.Case(0, 4, 7, 8)
def Scheduled(step):
  with py_utils.GlobalStepContext(tf.constant(step, tf.int64)):
    return _With(_LAYERS[0], _Scheduled())


@twins.Case(do_eval=True)
def Exported():
  schedule = twins.Layer(_Scheduled().cc_schedule, name='schedule')
  ranges = schedule.GetEndRange(), schedule.GetQuantizedEndRange(2.0, 6), schedule.is_quantized
  return _With(_LAYERS[0], _Scheduled(), is_inference=True), ranges


@twins.Case(compiles=False, slow=True)
def DomainsOfTheirOwn():
  own = {'qdomain.c_state': _Passive(bits=6), 'qdomain.weight': _Passive(delay_start_steps=3)}
  return _With(_LAYERS[4], _Passive(), **own)


@twins.Case()
def KnownRanges():
  domain = _Passive(log_softmax_range=(-3.0, 0.0))
  layer = twins.Layer(quant_utils.QuantizableLayer.Params(), **{'qdomain.default': domain})
  x, names = 3 * twins.Input('x', 3, 4), 'qtanh qsigmoid qsoftmax qlogsoftmax qrelu qrelu6'
  return [layer.fns[name](x) for name in names.split()]


@twins.Case(gradients=False, compiles=False)
def RangesMoveOnceForAllCalls():
  layer = twins.Layer(layers.FCLayer.Params(), **_DENSE, **{'qdomain.default': _Passive()})
  outputs = [layer.FProp(layer.theta, scale * twins.Input('x', 3, 4)) for scale in (9, 1)]
  with tf.control_dependencies([layer.PostTrainingStepUpdate()]):
    return outputs, [x.read_value() for x in tf.global_variables() if '/q/' in x.name]


@twins.Case(_LAYERS[0], _LAYERS[3], _LAYERS[4], _LAYERS[8], compiles=False)
def Masked(given):
  cls, fields, run = given
  more = {'apply_pruning_to_projection': True} if 'num_hidden_nodes' in fields else {}
  # Lingvo's needs the library `model_pruning`, which does not load with its TensorFlow.
  with mock.patch.object(pruning_utils, 'AddToPruningCollections'):
    return run(twins.Layer(cls.Params(), apply_pruning=True, **fields, **more))
