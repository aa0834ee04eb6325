"""Exports for `transformers` and `peft`, against the files that the runs began from."""

import json

import numpy as np
import pytest
import tensorflow as tf

from ciklo import model_registry
from ciklo import predictor
from ciklo.core import errors
from ciklo.core.state import variables
from ciklo.core.state import weight_init
from ciklo.core.text import hub_weights
from ciklo.executors.export import tensor_files
from ciklo.executors.storage import checkpoints
from ciklo.params.lm import gpt2 as gpt2_params
from ciklo.tasks.lm import gpt2
from tests.support import samples

safetensors = pytest.importorskip('safetensors.numpy', reason='needs the extra `hub`')
KEY, LORA = 'lm.gpt2.DistilGpt2', 'train.lora.rank : 2; train.lora.alpha : 6'
SOURCE = {name: np.float32(x) for name, x in samples.GPT2['weights'].items()}
QUERY = 'lm/body/stack/layer_0/multihead_self_atten/multihead_atten/query/w/var'


class Run:
  """A checkpoint of the pretrained weights, in which all that they lack is random."""

  def __init__(self, folder, more='', key=KEY, write=samples.WriteGpt2):
    self.folder, self.key, self.overrides = folder, key, f'{write(folder)}; {more}'
    own = model_registry.GetExperiment(key, self.overrides).FollowPretrained()
    with (store := variables.Store()).Scope():
      given = own.Task('Dev').Instantiate().PretrainedValues()
    rng = np.random.default_rng(0)
    self.values = {
      name: np.array(given.get(x.ref(), rng.normal(size=x.shape)), np.float32)
      for name, x in store.by_name.items()
    }

  def Export(self, name='out', **options):
    values = self.values | {'global_step': np.int64(7)}
    checkpoints.Folder(f'{self.folder}/run/train').Save(7, values)
    out, own = self.folder / name, predictor.SafetensorsOptions(**options)
    predictor.Export(f'{self.folder}/run', str(out), None, own, self.key, self.overrides)
    return out


def Arrays(folder):
  found = [safetensors.load_file(path) for path in folder.glob('*.safetensors')]
  return {name: x for arrays in found for name, x in arrays.items()}


def AssertSame(found, wanted, atol=0):
  assert found.keys() == wanted.keys()
  for name, x in wanted.items():
    assert found[name].shape == x.shape, name
    np.testing.assert_allclose(found[name], x, 0, atol, err_msg=name)


@pytest.mark.parametrize('stacked', [False, True])
def test_untrained_weights_come_back_as_they_were(tmp_path, stacked):
  out = Run(tmp_path, f'task.body.stacked : {stacked}').Export()
  AssertSame(Arrays(out), SOURCE)
  config = json.loads((out / 'config.json').read_text())
  assert config.items() >= (samples.GPT2['config'] | {'model_type': 'gpt2'}).items()
  assert config['dtype'] == config['torch_dtype'] == 'float32'
  assert (out / 'tokenizer.json').read_bytes() == (tmp_path / 'tokenizer.json').read_bytes()


def test_a_run_that_kept_no_config_is_checked_against_its_model(tmp_path):
  run = Run(tmp_path)
  params = model_registry.GetExperiment(KEY, run.overrides).FollowPretrained().params
  (tmp_path / 'run/control').mkdir(parents=True)
  (tmp_path / 'run/control/params.txt').write_text(params.ToText())
  AssertSame(Arrays(run.Export()), SOURCE)
  (tmp_path / 'config.json').write_text(json.dumps(samples.GPT2['config'] | {'n_head': 1}))
  with pytest.raises(errors.UserError, match=r'task\.body\.num_heads : 1'):
    run.Export('other')


def test_narrow_shards_have_an_index_that_a_new_run_can_read(tmp_path, monkeypatch):
  monkeypatch.setattr(tensor_files, 'SHARD_BYTES', 400)
  out = Run(tmp_path).Export(bfloat16=True)
  index = json.loads((out / 'model.safetensors.index.json').read_text())
  assert index['metadata']['total_size'] == 2 * sum(x.size for x in SOURCE.values())
  assert len(set(index['weight_map'].values())) > 2 and not (out / 'model.safetensors').exists()
  assert json.loads((out / 'config.json').read_text())['dtype'] == 'bfloat16'
  found = {k: np.float32(x) for k, x in hub_weights.ReadWeights(str(out)).items()}
  AssertSame(
    found, {k: np.float32(x.astype(tf.bfloat16.as_numpy_dtype)) for k, x in SOURCE.items()}
  )


def test_moving_averages_are_taken_as_evaluation_takes_them(tmp_path):
  run, name = Run(tmp_path, 'train.ema_decay : 0.5'), 'transformer.wpe.weight'
  run.values['lm/body/position/wm/var/ExponentialMovingAverage'] = SOURCE[name] + 1
  AssertSame(Arrays(run.Export()), SOURCE | {name: SOURCE[name] + 1})
  AssertSame(Arrays(run.Export('plain', ema=False)), SOURCE)


def Applied(folder):
  """Returns the source's arrays with an adapter's files applied, by peft's rules."""
  config, result = json.loads((folder / 'adapter_config.json').read_text()), dict(SOURCE)
  arrays = {k.removeprefix('base_model.model.'): x for k, x in Arrays(folder).items()}
  for module in config['target_modules']:
    a, b = (arrays.pop(f'{module}.lora_{x}.weight') for x in 'AB')
    rank = config['rank_pattern'].get(module, config['r'])
    assert a.shape[0] == b.shape[1] == rank and config['fan_in_fan_out']
    scale = config['alpha_pattern'].get(module, config['lora_alpha']) / rank
    result[f'{module}.weight'] = SOURCE[f'{module}.weight'] + scale * (b @ a).T
  assert {name.rpartition('.')[0] for name in arrays} == set(config['modules_to_save'] or [])
  return result | arrays


@pytest.mark.parametrize(
  'more',
  [
    '',
    'task.body.stacked : True',
    "train.lora.pattern : 'layer_1/.*(query|value)/w'; train.lora.also_train : 'final_ln/scale'",
  ],
)
def test_adapters_alone_give_the_merged_model(tmp_path, more):
  run = Run(tmp_path, f'{LORA}; {more}')
  run.values['lm/body/stack/final_ln/scale/var'] += 'also_train' in more
  merged = Arrays(run.Export())
  assert not np.allclose(*(x['transformer.h.1.attn.c_attn.weight'] for x in (merged, SOURCE)))
  AssertSame(Applied(run.Export('alone', adapters=True)), merged, 1e-5)


def test_merging_adds_the_scaled_product(tmp_path):
  run = Run(tmp_path, f"{LORA}; train.lora.pattern : 'layer_0/.*query/w'")
  a, b = (x for name, x in sorted(run.values.items()) if 'lora' in name)
  name = 'transformer.h.0.attn.c_attn.weight'
  wanted = SOURCE[name] + np.pad(3 * a @ b, [(0, 0), (0, 8)])
  AssertSame(Arrays(run.Export()), SOURCE | {name: wanted}, 1e-5)


class Gained(gpt2.Gpt2):
  def _CreateLayerVariables(self):
    self.CreateVariable('gain', weight_init.WeightParams([4], self.params.params_init))


@model_registry.RegisterSingleTaskModel
class WithGain(gpt2_params.DistilGpt2):
  def Task(self):
    return super().Task().Set(cls=Gained)


@pytest.mark.parametrize(
  'more, changes, options, message',
  [
    ('', {}, {'adapters': True}, r'trained with train\.lora\.rank'),
    (f"{LORA}; train.lora.pattern : 'position'", {}, {'adapters': True}, 'wpe .* no projec'),
    (f"{LORA}; train.lora.also_train : 'softmax'", {}, {'adapters': True}, 'wte .* the logits'),
    (f"{LORA}; train.lora.also_train : 'query/b/'", {}, {'adapters': True}, 'c_attn .* as well'),
    (LORA, {QUERY: 1}, {'adapters': True}, r'on another transformer\.h\.0\.attn\.c_attn\.weight'),
    ('', {QUERY: np.nan}, {}, 'query/w/var in .* holds a NaN'),
    ('', {QUERY: 3.4e38}, {'bfloat16': True}, 'too large for bfloat16'),
    ('', {}, {'ema': True}, 'holds no moving averages'),
    ('', {}, {'layer': 'body'}, r'task\.body does not start .* With no --layer'),
    ("task.body.layer_tpl.tr_fflayer_tpl.activation : 'RELU'", {}, {}, "activation is 'RELU'"),
  ],
)
def test_a_refusal_says_why_and_leaves_nothing(tmp_path, more, changes, options, message):
  run = Run(tmp_path, more)
  for name, change in changes.items():
    run.values[name] = run.values[name] + np.float32(change)
  with pytest.raises(errors.UserError, match=message):
    run.Export(**options)
  assert not (tmp_path / 'out').exists()


def test_a_variable_without_a_place_is_refused(tmp_path):
  with pytest.raises(errors.UserError, match='lm/gain/var has no place'):
    Run(tmp_path, key=f'{__name__}.WithGain').Export()


def test_bert_is_written_from_within_its_task(tmp_path):
  more = samples.TINY_SUMMARIZERS['DraftRefine']
  run = Run(tmp_path, more, 'summarization.compression.DraftRefine', samples.WriteBert)
  with pytest.raises(errors.UserError, match='With --layer=encoder'):
    run.Export()
  out = run.Export(layer='encoder')
  source = {k.removeprefix('bert.'): x for k, x in Arrays(tmp_path).items() if 'pooler' not in k}
  AssertSame(Arrays(out), source)
  assert (out / 'vocab.txt').read_text().split('\n')[:-1] == samples.BERT['vocabulary']


def test_the_command_writes_a_run_and_refuses_flags_of_the_other_format(cli):
  overrides = f'{samples.WriteGpt2(cli.folder / "model")}; {LORA}; train.max_steps : 0'
  cli.Train(overrides, f'--data_dir={cli.folder}/model', '--job=trainer', model=KEY)
  command = ['export', '--logdir=run', '--out=out']
  assert '--adapters is for --format=safetensors' in cli.Tool(*command, '--adapters', status=2)
  assert '--freeze is for' in cli.Tool(*command, '--format=safetensors', '--freeze', status=2)
  assert 'float32, adapters merged: ' in cli.Tool(*command, '--format=safetensors')
  AssertSame(Arrays(cli.folder / 'out'), SOURCE)
  with pytest.raises(errors.UserError, match='holds safetensors'):
    predictor.Predictor(str(cli.folder / 'out'))
