"""Small models with dropout and clipping, and what their compiled programs exchange."""

import numpy as np

from ciklo.core import optimizer
from ciklo.core.base import mesh as mesh_lib
from ciklo.executors import driver
from ciklo.executors.pjrt import collectives
from ciklo.executors.storage import checkpoints
from ciklo.executors.storage import forms
from tests.support import runs
from tests.support import small

BATCH = 16
_EXACT = str, int, np.integer
_LM = (
  'task.body.num_layers : 2; task.body.model_dim : 32; task.body.hidden_dim : 96; '
  'task.body.dropout_prob : 0.1; task.body.layer_tpl.tr_atten_tpl.atten_dropout_prob : 0.1; '
  'task.body.layer_tpl.tr_fflayer_tpl.relu_dropout_prob : 0.1; task.random_seed : 1'
)
MODELS = {
  'lm': ('lm.shakespeare.Transformer', _LM),
  'moe': ('lm.shakespeare.Moe', _LM),
  'mt': (
    'mt.text.Transformer',
    'task.model.num_encoder_layers : 2; task.model.num_decoder_layers : 2; '
    'task.model.hidden_dim : 96; train.lr_schedule.warmup_steps : 1',
  ),
  'conv': (
    'image.digits.ConvNet',
    'task.encoder.channels : [8, 16]; eval.samples_per_summary : 32',
  ),
}
# An epsilon keeps Adam from magnifying the rounding of a gradient that is 0.
RULES = {
  'adam': optimizer.Adam.Params().Set(epsilon=1e-4),
  'adafactor': optimizer.Adafactor.Params().Set(min_dim_size_to_factor=8, clipping_threshold=1.0),
  'muon': optimizer.Muon.Params().Set(epsilon=1e-4),
}


def Experiment(folder, model, mesh=None, overrides='', rule='adam'):
  """Returns a model with the same global batch under any mesh."""
  key, own = MODELS[model]
  rows = BATCH // (mesh_lib.Parse(mesh).replicas if mesh else 1)
  common = f'train.clip_gradient_norm_to_value : 0.5; input.batch_size : {rows}'
  experiment = small.Maker(key, folder)(f'{own}; {common}; {overrides}')
  experiment.task.train.Set(optimizer=RULES[rule].Copy(), mesh=mesh)
  return experiment


def Compiled(running):
  """Returns the train program as one device runs it."""
  return running.engine.machine.programs[running.trainer.call.Program().name]


def Exchanged(text, kind):
  """Returns the shapes that a program's collectives of one kind give a device."""
  return {x.shape for op in collectives.Ops(text) for x in op if x.kind == kind}


def Outcome(experiment, look=None, **where):
  """Trains for ten steps and scores. `look` is called with the driver in the end."""
  with driver.Driver(experiment, **where) as running:
    found = {'first': running.Values(), 'losses': [running.Train(1)['loss'] for _ in range(10)]}
    dataset, records = 'Dev' if 'Dev' in experiment.datasets else 'Test', []
    found |= {'last': running.Values(), 'eval': running.Evaluate(dataset)['loss']}
    running.Decode(dataset, records.append)
    found['answers'] = [{k: x for k, x in r.items() if isinstance(x, _EXACT)} for r in records]
    return found | {'looked': look and look(running)}


def AssertAlike(found, wanted):
  """Either may be of a stack's other form."""
  first, last = (
    checkpoints.Loaded(forms.Converted(found[key], wanted[key])) for key in ('first', 'last')
  )
  runs.AssertIdentical(first, wanted['first'])
  np.testing.assert_allclose(found['losses'], wanted['losses'], rtol=2e-5)
  assert np.ptp(wanted['losses']) > 0.01
  # No loss depends on a key's bias, and Adafactor scales the noise of its gradient up to a step.
  runs.AssertClose(last, wanted['last'], 1e-3, ignore=[x for x in last if '/key/b/' in x])
  np.testing.assert_allclose(found['eval'], wanted['eval'], rtol=1e-4)
  assert found['answers'] == wanted['answers'] and all(wanted['answers'])
