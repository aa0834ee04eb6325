"""Recurrent cells, the layers that run them, and `recurrent`.

To save time, XLA gets only the cases that have ops or a kind of loop of their own.
"""

import types

from ciklo import compat as tf
from ciklo.core import attention
from ciklo.core import layers
from ciklo.core import model_helper
from ciklo.core import py_utils
from ciklo.core import recurrent
from ciklo.core import rnn_cell
from ciklo.core import rnn_layers
from ciklo.core.steps import embedding_steps
from tests.support import twins

NestedMap = py_utils.NestedMap


def Cell(cls='LSTMCellSimple', inputs=4, outputs=3, **fields):
  p = getattr(rnn_cell, cls).Params()
  return p.Set(num_input_nodes=inputs, num_output_nodes=outputs, **fields)


def Paddings(lengths=(4, 2), time=4):
  return tf.transpose(twins.Paddings(lengths, time))[..., None]


def Segments():
  return tf.constant([[1.0, 1], [1, 2], [2, 2], [2, 2]])[..., None]


def OneStep(cell, *acts):
  """The first row is reset, and the last padded."""
  first = cell.zero_state(cell.theta, 3)
  state = first.TransformWithKey(lambda key, x: twins.Input(key, *x.shape))
  masks = {'padding': tf.constant([[0.0], [0], [1]]), 'reset_mask': tf.constant([[0.0], [1], [1]])}
  state, _ = cell.FProp(cell.theta, state, NestedMap(act=list(acts), **masks))
  return first, state, cell.GetOutput(state)


RESET = {'reset_cell_state': True}
CELLS = [
  {'forget_gate_bias': 1.0, 'num_hidden_nodes': 2, **RESET},
  {'cls': 'LayerNormalizedLSTMCellSimple', 'couple_input_forget_gates': True},
  {'cls': 'GRUCell', 'num_hidden_nodes': 4},
  {'cls': 'LayerNormalizedLSTMCell', 'forget_gate_bias': 0.5, 'cell_value_cap': 0.3, **RESET},
  {'cls': 'WeightNormalizedLSTMCellSimple', 'forget_gate_bias': 1.0, 'num_hidden_nodes': 2},
  {'cls': 'NormalizedLSTMCellSimple', 'enable_lstm_bias': False},
  {'cls': 'LayerNormalizedLSTMCellLean', 'num_hidden_nodes': 4, 'enable_lstm_bias': True, **RESET},
  {
    'cls': 'LayerNormalizedLSTMCellLean',
    'enable_ln_on_c': False,
    'use_ln_bias': False,
    'cell_value_cap': 0.3,
  },
  {'cls': 'DoubleProjectionLSTMCell', 'num_input_hidden_nodes': 2, 'num_hidden_nodes': 4, **RESET},
  {
    'cls': 'SRUCell',
    'hidden_scaling_factor': True,
    'bias_init': py_utils.WeightInit.Constant(-1.0),
  },
  {
    'cls': 'SRUCell',
    'couple_input_forget_gates': False,
    'apply_layer_norm': True,
    'pointwise_peephole': True,
    'num_hidden_nodes': 4,
    'cell_value_cap': 0.3,
  },
  {'cls': 'QRNNPoolingCell', 'outputs': 1, 'pooling_formula': 'sru', 'cell_value_cap': 0.1},
  {'cls': 'QRNNPoolingCell', 'outputs': 1, 'pooling_formula': 'quasi_ifo'},
  {'cls': 'LSTMCellGrouped', 'outputs': 8, 'num_groups': 2, 'num_shuffle_shards': 2, **RESET},
  {
    'cls': 'LSTMCellGrouped',
    'inputs': 6,
    'outputs': 6,
    'num_groups': 3,
    'num_shuffle_shards': 2,
    'num_hidden_nodes': 9,
    'split_inputs': False,
  },
]


@twins.Case(*CELLS)
def Step(fields):
  cell = twins.Layer(Cell(**fields))
  return OneStep(cell, twins.Input('x', 3, cell.params.num_input_nodes))


@twins.Case({}, {'cls': 'SRUCell'}, do_eval=True)
def ZoneOut(fields):
  cell = twins.Layer(Cell(zo_prob=0.25, inputs_arity=2, **fields))
  return OneStep(cell, twins.Input('x', 3, 1), twins.Input('y', 3, 3))


@twins.Case(('QuantizedLSTMCell', 5), ('QuantizedLSTMCell', 99), ('LayerNormalizedLSTMCell', 0))
def Clipped(given):
  schedule = rnn_cell.QuantizedLSTMCell.Params().cc_schedule
  schedule.Set(start_step=2, end_step=12, start_cap=0.5, end_cap=0.1)
  cell = twins.Layer(Cell(given[0], cc_schedule=schedule, **RESET))
  with py_utils.GlobalStepContext(tf.constant(given[1], tf.int64)):
    return OneStep(cell, twins.Input('x', 3, 4)), cell.cc_schedule.GetQuantizedEndRange()


@twins.Case()
def Deterministic():
  cell = twins.Layer(Cell(deterministic=True))
  step = NestedMap(act=[twins.Input('x', 2, 4)], padding=tf.zeros([2, 1]))
  state, _ = cell.FProp(cell.theta, cell.zero_state(cell.theta, 2), step)
  return state.m, state.r[1]


@twins.Case(
  'LSTMCellSimple',
  'LayerNormalizedLSTMCellSimple',
  'WeightNormalizedLSTMCellSimple',
  compiles=False,
)
def Hooks(name):
  class Own(getattr(rnn_cell, name)):
    def _ResetState(self, state, inputs):
      state.c = state.c * inputs.reset_mask
      return state

    def _Mix(self, theta, state0, inputs):
      return super()._Mix(theta, state0, inputs) + tf.reduce_sum(inputs.act[0], 1, keepdims=True)

    def _Gates(self, xmw, theta, state0, inputs):
      return super()._Gates(tf.sin(xmw), theta, state0, inputs)

    def _GetBias(self, theta):
      return 2 * super()._GetBias(theta)

    def _ProcessNewC(self, theta, new_c):
      return new_c + theta.b[0]

  fields = {'num_input_nodes': 4, 'num_output_nodes': 3, 'forget_gate_bias': 0.5, **RESET}
  return OneStep(twins.Layer(Own.Params(), **fields), twins.Input('x', 3, 4))


@twins.Case(compiles=False)
def Regularised():
  for i, fields in enumerate(CELLS[:11]):
    twins.Layer(Cell(**fields), name=f'cell_{i}')
  spared = tf.get_collection(py_utils.SKIP_LP_REGULARIZATION)
  return sorted(x.name.removesuffix(':0') for x in spared)


def ConvCell(name):
  shapes = {'inputs_shape': [None, 2, 3, 1], 'cell_shape': [None, 2, 3, 2], 'filter_shape': [2, 3]}
  return rnn_cell.ConvLSTMCell.Params().Set(name=name, cell_value_cap=0.4, **shapes)


@twins.Case()
def Convolutional():
  layer = twins.Layer(rnn_layers.FRNN.Params(), cell=ConvCell('conv'), reverse=True)
  return layer.FProp(layer.theta, twins.Input('x', 4, 2, 2, 3, 1), Paddings())


def Embedding(dim, **fields):
  table = layers.SimpleEmbeddingLayer.Params().Set(vocab_size=5, embedding_dim=dim)
  return embedding_steps.StatefulEmbeddingStep.Params().Set(emb=table, embedding_dim=dim, **fields)


@twins.Case({'num_prev_tokens': 1}, {'include_current_token': True}, slow=True, compiles=False)
def Augmented(fields):
  cls = 'EmbeddingAugmentedLayerNormalizedLSTMCellSimple'
  cells = [Cell(cls, emb=Embedding(4, **fields)), Cell(inputs=3)]
  p = rnn_layers.StackedFRNNLayerByLayer.Params()
  layer = twins.Layer(p, cell_tpl=cells, num_layers=3, skip_start=2)
  x, paddings = twins.Input('x', 4, 2, 4), Paddings()
  out, state = layer.FProp(layer.theta, x, paddings, input_ids=twins.Ids('ids', 5, 4, 2))
  return out * (1 - paddings), state


@twins.Case(compiles=False)
def EmbeddingSteps():
  last = twins.Layer(Embedding(3, num_prev_tokens=1))
  ids = twins.Ids('ids', 5, 4, 2)
  plain = embedding_steps.EmbeddingStep.Params()
  plain = twins.Layer(plain.Set(emb=last.params.emb))
  looked_up = plain.FProp(plain.theta, None, NestedMap(inputs=[ids[0]]), None, None)
  return last.EmbLookup(last.theta, ids, last.zero_state(last.theta, 2)), looked_up


@twins.Case({}, {'packed_input': True, 'reverse': True}, compiles=False)
def WithSegments(fields):
  layer = twins.Layer(rnn_layers.FRNN.Params(), cell=Cell(), **fields)
  masks = [rnn_layers.GeneratePackedInputResetMask(Segments(), x) for x in (False, True)]
  x = twins.Input('x', 4, 2, 4)
  return layer.FProp(layer.theta, x, Paddings((4, 3)), NestedMap(), Segments()), masks


@twins.Case('RNN', 'BidirectionalRNN', 'BidirectionalRNNV2', slow=True, compiles=False)
def Unrolled(name):
  cells = {x: Cell(name=x) for x in (['cell'] if name == 'RNN' else ['fwd', 'bak'])}
  layer = twins.Layer(getattr(rnn_layers, name).Params(), sequence_length=4, **cells)
  x, paddings = twins.Input('x', 4, 2, 4), Paddings((3, 2))
  if name.endswith('V2'):
    return layer.FProp(layer.theta, x[:3], paddings[:3])
  return layer.FProp(layer.theta, tf.unstack(x), tf.unstack(paddings))


@twins.Case(slow=True, compiles=False)
def TwoWayStack():
  p = rnn_layers.StackedBiFRNNLayerByLayer.Params().Set(cell_tpl=Cell(outputs=1))
  layer = twins.Layer(p, num_layers=3, num_input_nodes=3, num_output_nodes=4)
  return layer.FPropFullSequence(layer.theta, twins.Input('x', 4, 2, 3), Paddings())


@twins.Case(compiles=False)
def WithoutLayers():
  x = twins.Input('x', 4, 2, 3)
  stack = twins.Layer(rnn_layers.StackedFRNNLayerByLayer.Params(), num_layers=0)
  plain = twins.Layer(rnn_layers.IdentitySeqLayer.Params(), name='plain')
  return [one.FPropFullSequence(one.theta, x, Paddings()) for one in (stack, plain)]


@twins.Case(slow=True, compiles=False)
def Quasi():
  kinds = rnn_layers.IdentitySeqLayer.Params()
  kinds.Define('bidi_rnn_type', 'sru', '')
  cell = Cell('QRNNPoolingCell', outputs=1, pooling_formula='sru')
  layer = twins.Layer(model_helper.CreateBidirectionalRNNParams(kinds, cell, cell))
  return layer.FProp(layer.theta, [twins.Input(x, 4, 2, 4) for x in 'xy'], Paddings())


def Additive(source_dim=2):
  return attention.AdditiveAttention.Params().Set(source_dim=source_dim, query_dim=3, hidden_dim=2)


def Attending(fields):
  p = rnn_layers.FRNNWithAttention.Params().Set(cell=Cell(name='rnn'), attention=Additive())
  layer = twins.Layer(p, **fields)
  source, source_paddings = twins.Input('source', 3, 2, 2), Paddings((3, 2), 3)[..., 0]
  x = twins.Input('x', 4, 2, 2 if layer.params.input_prev_atten_ctx else 4)
  ids = {'segment_id': Segments()}
  if layer.params.packed_input:
    ids['src_segment_id'] = Segments()[:3, :, 0]
  return layer.FProp(layer.theta, source, source_paddings, x, Paddings((3, 2)), **ids)


PACKED = {'packed_input': True, 'use_zero_atten_state': True, 'atten_context_dim': 2}


@twins.Case({'output_prev_atten_ctx': True}, {'output_prev_atten_ctx': True, **PACKED})
def WithAttention(fields):
  return Attending(fields)


@twins.Case({'input_prev_atten_ctx': False}, {'cell.inputs_arity': 2}, slow=True, compiles=False)
def WithAttentionAndOtherInputs(fields):
  return Attending(fields)


@twins.Case(
  {'share_attention': True, 'atten_merger.merger_op': 'mean'},
  {'source_name_to_attention_params': {'b': Additive(1)}, 'atten_merger.merger_op': 'concat'},
  slow=True,
  compiles=False,
)
def WithSeveralSources(fields):
  widths = {'b': 2 if 'share_attention' in fields else 1, 'a': 2}
  cell = Cell(inputs=4 if 'share_attention' in fields else 5, name='rnn')
  p = rnn_layers.MultiSourceFRNNWithAttention.Params().Set(cell=cell, attention_tpl=Additive())
  layer = twins.Layer(p, source_names=list(widths), **fields)
  sources = NestedMap({x: twins.Input(x, 3, 2, size) for x, size in widths.items()})
  paddings = NestedMap(a=Paddings((3, 2), 3)[..., 0], b=Paddings((1, 3), 3)[..., 0])
  return layer.FProp(layer.theta, sources, paddings, twins.Input('x', 4, 2, 2), Paddings((3, 2)))


def Decay(theta, state, step):
  h = tf.tanh(theta.w * state.h + step.x)
  return NestedMap(h=h, count=state.count + 1), NestedMap(h=h)


def Wrong(theta, state, step, extras, d_state):
  """Is not the gradient of `Decay`, so that it shows whether it was used."""
  d_step = step.Transform(tf.zeros_like)
  d_step.x = d_state.h * extras.h
  d_theta = NestedMap(w=tf.reduce_sum(d_state.h * state.h * step.x, 0))
  return d_theta, NestedMap(h=d_state.h * theta.w, count=d_state.count), d_step, None


def Loop(name='', padded=(0, 1, 0, 1)):
  padding = tf.constant([[[1.0], [x]] for x in padded])
  return types.SimpleNamespace(
    theta=NestedMap(w=twins.Input(f'w{name}', 3)),
    state0=NestedMap(h=twins.Input(f'h{name}', 2, 3), count=tf.constant(0)),
    inputs=NestedMap(x=twins.Input(f'x{name}', len(padded), 2, 3), padding=padding),
  )


@twins.Case(
  ((0, 1, 0, 1), {'return_acc_extras': True}),
  ((1, 1, 1), {}),
  ((1,), {}),
  ((0, 0, 0, 0), {'stop_fn': lambda t, theta, state: t >= 2}),
  ((0, 0, 0, 0), {'stop_fn': lambda t, theta, state: state.count >= [1, 2]}),
  ((0, 0, 1), {'cell_grad': Wrong}),
)
def Recurrent(given):
  loop = Loop(padded=given[0])
  found = recurrent.Recurrent(cell_fn=Decay, **vars(loop), **given[1])
  return found, recurrent.FlattenPadding(loop.inputs.padding)


# Lingvo takes the gradient of the first step that it runs at a state of zeros, unless it is step 0.
@twins.Case(gradients=False)
def StartingLate():
  return recurrent.Recurrent(cell_fn=Decay, **vars(Loop(padded=(1, 1, 0, 1, 0))))


@twins.Case(compiles=False)
def Capturing():
  gain = twins.Input('gain', 3)
  return recurrent.Recurrent(
    cell_fn=lambda theta, *rest: Decay(NestedMap(w=theta.w * gain), *rest),
    allow_implicit_capture=True,
    **vars(Loop()),
  )
