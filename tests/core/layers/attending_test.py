import numpy as np
import pytest
import tensorflow as tf

from ciklo.core import attention
from ciklo.core.layers.recurrent import attending

_RNG = np.random.RandomState(0)
INPUTS, SOURCE = (_RNG.randn(2, n, 3).astype(np.float32) for n in (4, 9))
PADDINGS = (np.arange(9) >= [[9], [6]]).astype(np.float32)


def Build(kind, **fields):
  p = attending.AttendingRnn.Params().Set(name='rnn', input_dim=3, source_dim=3, random_seed=1)
  p.cell.num_output_nodes = 5
  return p.Set(attention=kind.Params().Set(hidden_dim=4, **fields)).Instantiate()


@pytest.mark.parametrize('kind', ['Additive', 'Coverage', 'Forward'])
def test_steps_of_a_beam_equal_the_whole_and_ignore_padding(kind):
  rnn = Build(getattr(attention, f'{kind}Attention'))
  whole = rnn(INPUTS, tf.constant(np.where(PADDINGS[..., None], np.nan, SOURCE)), PADDINGS)
  alone = rnn(INPUTS[1:], tf.constant(SOURCE[1:, :6]), PADDINGS[1:, :6])
  np.testing.assert_allclose(whole.output[1:], alone.output, atol=1e-5)
  packed, state = rnn.Start(rnn.theta, tf.constant(SOURCE), PADDINGS)
  state = state.Transform(lambda x: tf.tile(x, [3, 1]))
  for t in range(4):
    state, out = rnn.Step(rnn.theta, packed, state, np.tile(INPUTS[:, t], [3, 1]))
    np.testing.assert_allclose(out.output[4:], whole.output[:, t], atol=1e-5)
  if kind == 'Coverage':
    np.testing.assert_allclose(state.attention[:2], np.sum(whole.attention, 1), atol=1e-5)


def test_without_content_forward_attention_follows_its_moves():
  rnn, moves = Build(attention.ForwardAttention, max_move=2), np.float32([0.2, 0.5, 0.3])
  rnn.vars.attention.hidden_var.assign([0.0] * 4)
  rnn.vars.attention.moves.assign(np.log(moves))
  wanted = np.eye(9)[0]
  for weights in rnn(INPUTS, tf.constant(SOURCE), PADDINGS).attention[0]:
    np.testing.assert_allclose(weights, wanted := np.convolve(wanted, moves)[:9], atol=1e-4)
