"""Sizes follow a pretrained model's `config.json`, and stay with the run."""

import json
import shutil

import numpy as np
import pytest
import tensorflow as tf

from ciklo import model_registry
from ciklo.core import errors
from ciklo.core.task import pretrained
from ciklo.core.text import hub_files
from ciklo.core.text import hub_weights
from ciklo.executors import driver
from tests.support import runs
from tests.support import samples

KEY, CONFIG = 'lm.gpt2.DistilGpt2', samples.GPT2['config']
TABLE = np.array(samples.GPT2['weights']['transformer.wte.weight'])


def Followed(overrides, key=KEY):
  return model_registry.GetExperiment(key, overrides).FollowPretrained()


def test_sizes_reach_the_task_and_every_data_set(tmp_path):
  own = Followed(samples.WriteGpt2(tmp_path) + '; task.body.num_layers : 2')
  body = own.task.body
  assert (body.model_dim, body.hidden_dim, body.num_heads, body.max_positions) == (4, 16, 2, 16)
  assert {p.tokenizer.vocab_size for p in own.datasets.values()} == {12}
  own = Followed(samples.WriteBert(tmp_path), 'summarization.compression.DraftRefine')
  assert own.task.encoder.model_dim == samples.BERT['config']['hidden_size']


@pytest.mark.parametrize('key', [KEY, 'summarization.compression.DraftRefine'])
def test_a_registered_default_reads_no_model(monkeypatch, key):
  monkeypatch.setattr(hub_files, 'Find', lambda *args: pytest.fail(f'looked for {args}'))
  assert not Followed('', key).origins


@pytest.mark.parametrize(
  'more, config, message',
  [
    ('task.body.num_layers : 6', {}, r"'task\.body\.num_layers : 6' contradicts .* calls for 2"),
    ("datasets['Dev'].tokenizer.vocab_size : 99", {}, 'vocab_size : 99.* contradicts'),
    ('', {'n_layer': '2'}, r'config\.json has n_layer'),
    ('', {'n_head': 0}, r'config\.json has n_head'),
    ('', {'layer_norm_epsilon': 'small'}, r'config\.json: .*epsilon'),
    ('', {'model_type': 'gptj'}, "has model_type 'gptj'"),
  ],
)
def test_what_contradicts_the_config_or_is_wrong_in_it_is_named(tmp_path, more, config, message):
  overrides = samples.WriteGpt2(tmp_path)
  (tmp_path / 'config.json').write_text(json.dumps(CONFIG | config))
  with pytest.raises(errors.UserError, match=message):
    Followed(f'{overrides}; {more}')


def test_a_trained_run_takes_a_moved_model_and_refuses_another(tmp_path):
  first, moved = (samples.WriteGpt2(tmp_path / name) for name in ('first', 'moved'))
  pretrained.Keep(logdir := str(tmp_path / 'run'), Followed(first).origins)
  own = model_registry.GetExperiment(KEY, moved).FollowRun(logdir, trained=True)
  assert own.origins['task'].model == str(tmp_path / 'moved') and own.task.body.model_dim == 4
  (tmp_path / 'moved/config.json').write_text(json.dumps(CONFIG | {'n_head': 1}))
  with pytest.raises(errors.UserError, match=r'began from .*first, with task\.body\.num_heads 2'):
    model_registry.GetExperiment(KEY, moved).FollowRun(logdir, trained=True)
  (tmp_path / 'run' / pretrained.FILE).write_text('{"task": 1}')
  with pytest.raises(errors.UserError, match=r'pretrained\.json is damaged'):
    model_registry.GetExperiment(KEY, first).FollowRun(logdir, trained=True)


@pytest.mark.slow
def test_a_run_resumes_decodes_and_exports_without_its_model(cli):
  overrides = samples.WriteGpt2(model := cli.folder / 'model') + '; train.max_steps : '
  shutil.copy(model / 'input.txt', cli.folder)
  (cli.folder / 'prompts.txt').write_text('abc')
  cli.Train(overrides + '1', data := f'--data_dir={cli.folder}', '--job=trainer', model=KEY)
  shutil.rmtree(model)
  cli.Train(overrides + '2', data, '--job=trainer', model=KEY)
  cli.Train(overrides + '2', data, '--job=decoder_once_prompts', model=KEY)
  assert runs.Records(cli.logdir / 'decoder_prompts', 2)[0]['text'].startswith('abc')
  assert 'at step 2' in cli.Tool('export', '--logdir=run', '--out=back', '--format=safetensors')


@pytest.mark.parametrize('engine, dtype', [('session', tf.bfloat16), ('pjrt', tf.float16)])
def test_narrow_weights_are_widened_as_they_are_loaded(tmp_path, engine, dtype):
  if engine == 'pjrt':
    pytest.importorskip('jax', reason='needs the extra `pjrt`')
  overrides = samples.WriteGpt2(tmp_path, dtype.as_numpy_dtype) + '; task.body.stacked : True'
  own = model_registry.GetExperiment(KEY, overrides, data_dir=str(tmp_path))
  with driver.Driver(own, engine=engine) as running:
    table = running.Values()['lm/softmax/weight_0/var']
  assert table.dtype == np.float32
  np.testing.assert_array_equal(table, np.float32(TABLE.astype(dtype.as_numpy_dtype)))


def test_remote_weights_are_mapped_too(tmp_path):
  samples.WriteGpt2(tmp_path)
  tf.io.gfile.makedirs(remote := f'ram://{tmp_path.name}')
  tf.io.gfile.copy(str(tmp_path / 'model.safetensors'), f'{remote}/model.safetensors')
  table = hub_weights.ReadWeights(remote)['transformer.wte.weight']
  np.testing.assert_array_equal(table, np.float32(TABLE))
  while isinstance(table.base, np.ndarray):
    table = table.base
  assert isinstance(table, np.memmap)
