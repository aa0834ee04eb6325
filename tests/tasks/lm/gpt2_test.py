"""A tiny GPT-2 in a folder, against what the `transformers` library computed for it."""

import json

import numpy as np
import pytest
import tensorflow as tf

from ciklo import model_registry
from ciklo.core import cluster_factory
from ciklo.core import errors
from ciklo.core.nested_map import NestedMap
from tests.support import runs
from tests.support import samples
from tests.support import vectors

safetensors = pytest.importorskip('safetensors.numpy', reason='needs the extra `hub`')
[CASE], KEY, LETTERS = vectors.Load('gpt2'), 'lm.gpt2.DistilGpt2', 'abcdefghijk'


def Text(ids):
  return ''.join(LETTERS[i] for i in ids if i < len(LETTERS))


@pytest.fixture
def overrides(tmp_path):
  """Writes the model, and returns the overrides that its error message asks for."""
  own = f'{samples.WriteGpt2(tmp_path)}; '
  smaller = 'task.body.model_dim : 12; task.body.hidden_dim : 1; task.body.num_layers : 1'
  with pytest.raises(errors.UserError, match='needs the overrides') as caught:
    Task(own + smaller).PretrainedValues()
  return own + str(caught.value).split("'")[1]


def Task(overrides):
  return model_registry.GetExperiment(KEY, overrides).Task('Dev').Instantiate()


def test_logits_are_those_of_transformers(overrides):
  with cluster_factory.SetEval(True):
    task = Task(overrides)
    values = task.PretrainedValues()
    for variable in task.vars.Flatten():
      variable.assign(values[variable.ref()])
    batch = NestedMap(ids=CASE['ids'], starts=tf.zeros([1, 8]))
    np.testing.assert_allclose(
      task.ComputePredictions(task.theta, batch).logits, CASE['logits'], atol=1e-4
    )


def test_it_decodes_as_transformers_does_and_fine_tunes_without_its_source(cli, overrides):
  (cli.folder / 'input.txt').write_text('abc' * 200)
  (cli.folder / 'prompts.txt').write_text(Text(CASE['ids'][0][:3]))
  overrides += '; train.ema_decay : 0.5; train.learning_rate : 0.05; train.max_steps : '
  data, jobs = f'--data_dir={cli.folder}', '--job=trainer,decoder_once_prompts'
  cli.Train(overrides + '0', data, jobs, model=KEY)
  [record] = runs.Records(cli.logdir / 'decoder_prompts', 0)
  assert record['text'] == Text(CASE['greedy'][0])
  for name in ('model.safetensors', 'tokenizer.json'):
    (cli.folder / name).unlink()
  cli.Train(overrides + '100', data, model=KEY)
  assert runs.Scores(cli.logdir / 'eval_dev')[100]['log_pplx'] < 1.2


def test_a_broken_or_missing_file_is_named(tmp_path, overrides):
  task, path = Task(overrides), tmp_path / 'model.safetensors'
  path.write_bytes(path.read_bytes()[:-1])
  with pytest.raises(errors.UserError, match='is no whole safetensors file'):
    task.PretrainedValues()
  path.unlink()
  with pytest.raises(errors.UserError, match=r'model\.safetensors, which does not exist'):
    task.PretrainedValues()


@pytest.mark.parametrize(
  'name, config, message',
  [
    ('config.json', {'scale_attn_by_inverse_layer_idx': True}, 'has scale_attn_by_inverse'),
    ('config.json', {'quantization_config': {'bits': 4}}, 'has quantization_config'),
    ('config.json', {'num_attention_heads': 1}, r'task\.body\.num_heads : 1'),
    ('tokenizer_config.json', {'add_bos_token': True}, 'inference_prepends_sos : True'),
    ('tokenizer_config.json', {'add_prefix_space': True}, 'has add_prefix_space True'),
  ],
)
def test_a_config_that_computes_something_else_is_named(tmp_path, overrides, name, config, message):
  (tmp_path / name).write_text(json.dumps(CASE['config'] | config))
  with pytest.raises(errors.UserError, match=message):
    (task := Task(overrides)).PretrainedValues()
    task.input.tokenizer.Prepare('', list)


def test_an_output_table_of_its_own_is_refused(tmp_path, overrides):
  weights = {name: np.array(x, np.float32) for name, x in CASE['weights'].items()}
  table = next(x for name, x in weights.items() if 'wte' in name)
  safetensors.save_file(weights | {'lm_head.weight': table + 1}, tmp_path / 'model.safetensors')
  with pytest.raises(errors.UserError, match=r'has its own lm_head\.weight'):
    Task(overrides).PretrainedValues()


def test_attention_has_the_dropout_that_the_warning_names(tmp_path, overrides, caplog):
  (tmp_path / 'config.json').write_text(json.dumps(CASE['config'] | {'attn_pdrop': 0.5}))
  Task(overrides).PretrainedValues()
  assert "override 'task.atten_dropout_prob : 0.5'" in caplog.text
  batch = NestedMap(ids=CASE['ids'], starts=tf.zeros([1, 8]))
  for more, varies in (('', False), ('; task.atten_dropout_prob : 0.5', True)):
    task = Task(f'{overrides}; task.body.dropout_prob : 0{more}')
    first, second = (task.ComputePredictions(task.theta, batch).logits for _ in range(2))
    assert np.any(first != second) == varies
