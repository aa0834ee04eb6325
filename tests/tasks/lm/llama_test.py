"""Tiny models of the Llama family, against what `transformers` computed for them."""

import numpy as np
import pytest
import tensorflow as tf

from ciklo import model_registry
from ciklo.core import cluster_factory
from ciklo.core import errors
from ciklo.core.nested_map import NestedMap
from ciklo.core.text import hub
from ciklo.core.text import hub_files
from ciklo.executors import driver
from ciklo.tasks.lm import generation
from tests.support import chats
from tests.support import exports
from tests.support import llamas
from tests.support import runs

IDS = np.int32(llamas.PROMPTS[:1])


def Prompts(rows=llamas.PROMPTS, length=32):
  ids = np.int32([[*row, *[3] * (length + 1 - len(row))] for row in rows])
  return NestedMap(
    ids=ids[:, :-1],
    labels=ids[:, 1:],
    starts=np.zeros([len(rows), length], np.float32),
    prompt_length=np.int32([len(row) - 1 for row in rows]),
  )


def Texts(out):
  return [np.asarray(ids)[:n].tolist() for ids, n in zip(out['ids'], out['length'], strict=True)]


def Decoded(folder, overrides='', case='llama', **options):
  (folder / 'input.txt').write_text('red cat ' * 50)
  experiment = llamas.Experiment('SmolLm2', folder, f'input.batch_size : 3; {overrides}', case)
  with driver.Driver(experiment, **options) as running:
    return running.Predict(Prompts())


@pytest.mark.parametrize('case', llamas.CASES)
def test_logits_and_loss_are_those_of_transformers(tmp_path, case):
  with cluster_factory.SetEval(True):
    task = llamas.Loaded(llamas.Experiment('SmolLm2', tmp_path, case=case))
    weights = np.float32([np.arange(9) < 8])
    batch = NestedMap(ids=IDS, labels=np.roll(IDS, -1), starts=tf.zeros([1, 9]), weights=weights)
    found = task.ComputePredictions(task.theta, batch)
    loss = task.ComputeLoss(task.theta, found, batch)[0]['loss'][0]
  np.testing.assert_allclose(found.logits[0, :, :6], llamas.CASES[case]['logits'], atol=1e-4)
  assert float(loss) == pytest.approx(llamas.CASES[case]['loss'], abs=1e-4)


@pytest.mark.parametrize(
  ('case', 'overrides', 'engine'),
  runs.Slow(
    [
      ('qwen2', '', 'session'),
      ('mistral', 'task.body.stacked : True', 'session'),
      ('mistral', 'task.body.stacked : False', 'session'),
      ('mistral', '', 'pjrt'),
      ('yarn', 'task.body.stacked : False', 'pjrt'),
    ],
    but=[('qwen2', '', 'session'), ('mistral', 'task.body.stacked : True', 'session')],
  ),
)
def test_prompts_of_unequal_lengths_go_on_as_each_does_alone(tmp_path, case, overrides, engine):
  out = Decoded(tmp_path, overrides, case, engine=engine)
  assert Texts(out) == llamas.CASES[case]['greedy']
  assert [generation.REASONS[x] for x in out['ending']] == ['length'] * 3


def test_the_repetition_penalty_is_that_of_transformers(tmp_path):
  out = Decoded(tmp_path, 'task.search.repetition_penalty : 1.8')
  assert Texts(out) == llamas.CASES['llama']['penalized'] != llamas.CASES['llama']['greedy']


@pytest.mark.parametrize(
  'search',
  [
    'task.search.max_length : 5',
    "task.search.method : 'beam'; task.search.max_length : 12; task.search.max_new_tokens : None",
  ],
)
def test_a_prompt_read_at_once_gives_what_steps_give(tmp_path, monkeypatch, search):
  with cluster_factory.SetEval(True):
    task = llamas.Loaded(llamas.Experiment('SmolLm2', tmp_path, search, 'qwen2'))
    batch = Prompts().Transform(tf.constant)
    at_once = task.Decode(batch)
    monkeypatch.setattr(task.body, 'CanPrefill', lambda _: False)
    by_steps = task.Decode(batch)
  runs.AssertIdentical(at_once, by_steps)


def test_a_text_ends_at_the_models_last_position(tmp_path):
  experiment = llamas.Experiment('SmolLm2', tmp_path, max_position_embeddings=12)
  with cluster_factory.SetEval(True):
    task = llamas.Loaded(experiment.Override('input.sequence_length : 12'))
    out = task.Decode(Prompts(length=12).Transform(tf.constant))
  assert Texts(out) == [row[:13] for row in llamas.CASES['llama']['greedy']]


@pytest.mark.parametrize(
  ('changes', 'message'),
  [
    ({'model_type': 'gemma'}, 'model_type.*gemma.*"llama" or "mistral" or "qwen2"'),
    ({'architectures': ['LlamaForSequenceClassification']}, 'architectures'),
    ({'hidden_act': 'mish'}, 'hidden_act.*mish'),
    ({'rope_scaling': {'type': 'longrope'}}, 'rope_type.*longrope'),
    ({'rope_scaling': {'type': 'linear', 'factor': 2, 'alpha': 3}}, 'alpha'),
    ({'rope_scaling': {'type': 'linear'}}, 'factor'),
    ({'rope_scaling': 'linear'}, 'rope_scaling'),
    ({'partial_rotary_factor': 0.5}, 'partial_rotary_factor'),
    ({'quantization_config': {'bits': 4}}, 'quantization_config'),
    ({'layer_types': ['sliding_attention'] * 2}, 'layer_types'),
    ({'eos_token_id': 999}, 'eos_token_id'),
    ({'rms_norm_eps': 'small'}, 'rms_norm_eps'),
    ({'num_hidden_layers': 1}, r'layers\.1\..*no place'),
    ({'intermediate_size': 12}, r'mlp\.gate_proj\.weight'),
    ({'tie_word_embeddings': False}, r'lm_head\.weight'),
  ],
)
def test_a_model_that_would_give_other_results_is_refused_by_name(tmp_path, changes, message):
  with pytest.raises(errors.UserError, match=message):
    llamas.Loaded(llamas.Experiment('SmolLm2', tmp_path, **changes))


def test_an_override_may_not_contradict_the_model(tmp_path):
  own = llamas.Write(tmp_path) + '; task.body.num_layers : 3'
  with pytest.raises(errors.UserError, match=r'num_layers : 3.*contradicts'):
    model_registry.GetExperiment('lm.llama.SmolLm2', own).FollowPretrained()


def test_a_stop_string_ends_the_text_that_has_it(tmp_path):
  with cluster_factory.SetEval(True):
    task = llamas.Loaded(llamas.Experiment('SmolLm2', tmp_path, case='mistral'))
    whole = llamas.CASES['mistral']['greedy']
    stop = task.input.prepared_tokenizer.Decode(whole[1][6:7])
    own = f'task.search.stop_strings : [{stop!r}]'
    task = llamas.Loaded(llamas.Experiment('SmolLm2', tmp_path, own, 'mistral'))
    out = task.Decode(Prompts(llamas.PROMPTS[1:2]).Transform(tf.constant))
  assert Texts(out) == [whole[1][:7]] and generation.REASONS[out.ending[0]] == 'stop'


@pytest.mark.slow
def test_an_export_whose_tokenizer_cannot_run_in_a_graph_takes_ids_and_says_so(tmp_path, caplog):
  own = llamas.Write(tmp_path, 'mistral')
  chats.WriteTokenizer(tmp_path / 'model', normalizer={'type': 'NFC'})
  for name in ('input.txt', 'prompts.txt'):
    (tmp_path / name).write_text('red cat\n' * 50)
  with exports.Exported('lm.llama.SmolLm2', own, tmp_path) as (_, _, model):
    lengths = list(map(len, llamas.PROMPTS))
    found = model.Predict({'prompt_ids': Prompts().ids[:, :9], 'prompt_length': lengths})
    with pytest.raises(errors.UserError, match='prompt_length has to be'):
      model.Predict({'prompt_ids': [[5]], 'prompt_length': [2]})
  assert 'takes and gives ids' in caplog.text
  wanted = [x[n:] for x, n in zip(llamas.CASES['mistral']['greedy'], lengths, strict=True)]
  assert Texts(found) == wanted and set(found['finish_reason']) == {b'length'}


def test_offline_a_file_that_a_model_may_lack_is_passed_over_with_a_warning(
  tmp_path, monkeypatch, caplog
):
  fields, find = chats.WriteTokenizer(tmp_path), hub_files.Find

  def Offline(model, name):
    if path := find(model, name):
      return path
    raise hub_files.Missing(name)

  monkeypatch.setattr(hub_files, 'Find', Offline)
  tokenizer = hub.HubTokenizer.Params().Set(name='tokenizer', **fields).Instantiate()
  tokenizer.Prepare('', list)
  assert tokenizer.Decode(tokenizer.Encode(['red'])[0]) == 'red'
  assert 'no chat_template.jinja' in caplog.text
