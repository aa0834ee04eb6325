"""Exports in int8 and to LiteRT: their sizes, their grids, and what they answer."""

import json
import sys

import numpy as np
import pytest
import sentencepiece
import tensorflow as tf

from ciklo import model_registry
from ciklo import predictor
from ciklo.core import errors
from ciklo.core.layers import fake_quant
from ciklo.executors import driver
from ciklo.executors.export import grids
from ciklo.executors.export import litert_ops
from ciklo.executors.storage import logdir
from ciklo.params.image import digits
from ciklo.tasks.image import mlp
from tests.support import runs
from tests.support import samples
from tests.support import texts

interpreter = pytest.importorskip('ai_edge_litert.interpreter', reason='needs the extra `litert`')

MLP, CONVNET, WIDE = 'image.digits.Mlp', 'image.digits.ConvNet', 'task.hidden_dim : 400'
INT8 = predictor.ExportOptions(int8=True)
IMAGES = np.random.RandomState(0).rand(5, 8, 8, 1).astype(np.float32)
ROWS = IMAGES.reshape(5, 64)


def Train(folder, key, overrides='', steps=0, data=None, **engine):
  """Writes a run. Of a ConvNet, it returns what the decoder gives for `IMAGES`."""
  experiment = model_registry.GetExperiment(key, overrides, data_dir=str(data or ''))
  logdir.LogDir(str(folder)).RecordParams(experiment, '', 0)
  with driver.Driver(experiment, logdir=str(folder), **engine) as own:
    if steps:
      own.Train(steps)
    own.Save(f'{folder}/train')
    return own.Predict({'image': IMAGES}) if key == CONVNET else None


@pytest.fixture(scope='module')
def run(tmp_path_factory):
  Train(folder := tmp_path_factory.mktemp('run'), MLP, WIDE, 100)
  return folder


def Weights(run):
  values = runs.Checkpoint(run)
  names = 'hidden/w', 'hidden/b', 'softmax/weight_0', 'softmax/bias_0'
  return [values[f'mlp/{x}/var'] for x in names]


def Rounded(w, within=0):
  scale = np.abs(w).max(within, keepdims=True) / 127
  return np.rint(w / scale) * scale


def Probs(w, b, u, c):
  return tf.nn.softmax(np.maximum(ROWS @ w + b, 0) @ u + c).numpy()


def Stored(folder):
  reader = tf.train.load_checkpoint(f'{folder}/variables/variables')
  return {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()}


def Interpreted(folder, signature='serving_default', **inputs):
  own = interpreter.Interpreter(model_path=f'{folder}/model.tflite')
  return own.get_signature_runner(signature)(**inputs)


def Serving(monkeypatch, **functions):
  """Gives the MLP a subgraph for each function of `theta` and rows [batch, 64]."""

  def Inference(self):
    x = tf.compat.v1.placeholder(tf.float32, [None, 64])
    return {name: ({'y': f(self.theta, x)}, {'x': x}) for name, f in functions.items()}

  monkeypatch.setattr(mlp.MlpClassifier, 'Inference', Inference)


def test_a_saved_model_has_each_output_channel_in_255_steps(run, tmp_path):
  about = predictor.Export(str(run), str(tmp_path), options=INT8)
  w, b, u, c = Weights(run)
  found = predictor.Predictor(str(tmp_path)).Run('probs', image=IMAGES)
  np.testing.assert_allclose(found, Probs(Rounded(w), b, Rounded(u), c), atol=1e-6)
  assert np.abs(found - Probs(w, b, u, c)).max() > 1e-5
  size = sum(x.nbytes for x in Stored(tmp_path).values())
  assert about['weights']['bytes'] == size == w.size + u.size + 8 * (b.size + c.size)
  assert about['weights']['left_float'] == {'mlp/hidden/b/var': 1600, 'mlp/softmax/bias_0/var': 40}
  assert json.loads((tmp_path / 'assets.extra/ciklo.json').read_text())['format_version'] == 1


def test_the_check_tells_the_difference_on_the_given_examples(run, tmp_path):
  options = predictor.ExportOptions(freeze=True, int8=True)
  about = predictor.Export(str(run), str(tmp_path), options=options, examples={'image': IMAGES})
  w, b, u, c = Weights(run)
  apart = np.abs(Probs(w, b, u, c) - Probs(Rounded(w), b, Rounded(u), c))
  check = about['check']['default']
  assert check['examples'] == 5
  assert check['outputs']['probs']['largest'] == pytest.approx(apart.max(), rel=0.01)


def test_weights_are_found_in_loops_and_branches_and_stored_once(run, tmp_path, monkeypatch):
  def Model(theta, x):
    w, ids = theta.hidden.w, tf.argmax(x, 1)

    def Step(i, x):
      back = tf.cond(i < 1, lambda: tf.tanh(x @ w), lambda: tf.einsum('bi,io->bo', x, w))
      return i + 1, tf.matmul(back, tf.transpose(w)) / 64

    def Outer(i, x):
      return i + 1, tf.while_loop(lambda i, _: i < 2, Step, (0, x))[1]

    rows = tf.gather(tf.transpose(w), ids)
    return tf.while_loop(lambda i, _: i < 2, Outer, (0, x))[1] + rows

  Serving(monkeypatch, default=Model)
  predictor.Export(str(run), str(tmp_path), options=INT8, examples={'x': ROWS})
  x, w = ROWS, Weights(run)[0]
  for i in (0, 1, 0, 1):  # The second product's outputs are the rows of `w`.
    x = (np.tanh(x @ Rounded(w)) if i < 1 else x @ Rounded(w)) @ Rounded(w, 1).T / 64
  found = predictor.Predictor(str(tmp_path)).Run('y', x=ROWS)
  np.testing.assert_allclose(found, x + Rounded(w).T[ROWS.argmax(1)], atol=1e-6)
  large = [x.dtype for x in Stored(tmp_path).values() if x.size == w.size]
  assert large == [np.int8] * 2


@pytest.mark.parametrize('bits, narrow', [(8, True), (8, False), (4, False)])
def test_a_trained_grid_is_recovered_bit_for_bit_also_if_masked(bits, narrow):
  w = np.random.RandomState(0).randn(30, 7).astype(np.float32)
  low, high = w.min(0), w.max(0) * np.arange(7, dtype=np.float32)
  on = tf.quantization.fake_quant_with_min_max_vars_per_channel(w, low, high, bits, narrow).numpy()
  masked, known = (on * (np.abs(w) > 0.5)).T, [grids.OfRange(low, high, bits, narrow)]
  np.testing.assert_array_equal(grids.Recovered(masked, [1], known).Values(), masked)
  assert grids.Recovered(w.T, [1], known) is None


@pytest.mark.parametrize(
  'int8, tolerance, layers',
  [(None, 1e-6, 'float'), ('weights', 0.02, 'dynamic'), (True, 0.04, 'int8')],
)
def test_a_litert_file_answers_in_its_own_interpreter(run, tmp_path, int8, tolerance, layers):
  about = predictor.Export(str(run), str(tmp_path), options=predictor.LiteRtOptions(int8=int8))
  found = Interpreted(tmp_path, image=IMAGES)['probs']
  np.testing.assert_allclose(found, Probs(*Weights(run)), atol=tolerance)
  share = (tmp_path / 'model.tflite').stat().st_size / sum(x.nbytes for x in Weights(run))
  assert share < (0.37 if int8 else 1.03) and about['weights']['layers'] == {layers: 2}
  assert about['check']['default']['outputs']['guess']['same'] > 0.97
  served = predictor.Predictor(str(tmp_path / 'model.tflite'))
  for rows in (5, 1):
    np.testing.assert_allclose(served.Run('probs', image=IMAGES[:rows]), found[:rows], atol=1e-6)


def test_each_subgraph_is_a_signature_and_one_that_cannot_be_is_named(run, tmp_path, monkeypatch):
  Serving(
    monkeypatch,
    default=lambda theta, x: x @ theta.hidden.w,
    sliced=lambda theta, x: (x @ theta.hidden.w)[None, 1:, ..., None, ::2, None],
    odd=lambda theta, x: tf.math.digamma(x @ theta.hidden.w),
  )
  given = {'examples': {'x': ROWS}}
  with pytest.raises(errors.UserError, match=r'no built-in op for Digamma.*--subgraph'):
    predictor.Export(str(run), str(tmp_path), options=predictor.LiteRtOptions(), **given)
  assert not list(tmp_path.iterdir())
  options = predictor.LiteRtOptions(subgraphs=['default', 'sliced'])
  predictor.Export(str(run), str(tmp_path), options=options, **given)
  y = ROWS @ Weights(run)[0]
  np.testing.assert_allclose(Interpreted(tmp_path, x=ROWS)['y'], y, atol=1e-5)
  found = predictor.Predictor(str(tmp_path), 'sliced').Run('y', x=ROWS)
  np.testing.assert_allclose(found, y[None, 1:, ..., None, ::2, None], atol=1e-5, strict=True)


def test_an_index_may_occur_twice_and_a_changed_model_is_refused(run, tmp_path, monkeypatch):
  def Scattered(theta, x):
    return tf.tensor_scatter_nd_update(x @ theta.hidden.w, [[0], [0]], tf.ones([2, 400]))

  Serving(monkeypatch, default=Scattered)
  given = {'options': predictor.LiteRtOptions(), 'examples': {'x': ROWS}}
  with monkeypatch.context() as patch, pytest.raises(errors.UserError, match='changed the model'):
    patch.setitem(litert_ops._SCATTERS, 'TensorScatterUpdate', lambda old, total, _: old + total)
    predictor.Export(str(run), str(tmp_path), **given)
  predictor.Export(str(run), str(tmp_path), **given)
  np.testing.assert_array_equal(Interpreted(tmp_path, x=ROWS)['y'][0], 1)


def test_without_examples_it_says_so_and_takes_dynamic_ranges(run, tmp_path, monkeypatch, caplog):
  bank = np.random.RandomState(0).rand(64, 64).astype(np.float32)  # No weight, so not rounded.
  Serving(monkeypatch, default=lambda theta, x: x @ theta.hidden.w, other=lambda _, x: x @ bank)
  about = predictor.Export(str(run), str(tmp_path), options=predictor.LiteRtOptions(int8=True))
  assert "a batch of 'Train' has no field 'x'. Give --examples." in caplog.text
  assert about['check'] == {} and about['weights']['layers']['dynamic'] == 1
  np.testing.assert_allclose(Interpreted(tmp_path, 'other', x=ROWS)['y'], ROWS @ bank, rtol=1e-5)


def test_mistakes_get_one_message(run, tmp_path, monkeypatch):
  out = str(tmp_path / 'out')
  for options, examples, message in [
    (predictor.ExportOptions(bfloat16='all', int8=True), None, 'Choose one'),
    (predictor.ExportOptions(), {'image': IMAGES}, 'examples are for an export in int8'),
    (INT8, {'picture': IMAGES}, r"the examples lack \['image'\]"),
    (INT8, {'image': ROWS}, r'in the shape \(8, 8, 1\), not \(64,\)'),
    (predictor.LiteRtOptions(int8='yes'), None, "not 'yes'"),
    (predictor.LiteRtOptions(subgraphs=['other']), None, "no subgraph 'other'; it has default"),
  ]:
    with pytest.raises(errors.UserError, match=message):
      predictor.Export(str(run), out, options=options, examples=examples)
  (tmp_path / 'model.tflite').write_bytes(b'no model')
  with pytest.raises(errors.UserError, match='cannot be loaded'):
    predictor.Predictor(str(tmp_path))
  monkeypatch.setitem(sys.modules, 'ai_edge_litert.interpreter', None)
  with pytest.raises(errors.UserError, match=r"pip install 'ciklo\[litert\]'"):
    predictor.Export(str(run), out, options=predictor.LiteRtOptions())
  assert not (tmp_path / 'out').exists()


@pytest.mark.slow
def test_the_commands(run, cli):
  command = 'export', f'--logdir={run}', '--out=lite', '--format=litert'
  (cli.folder / 'images.jsonl').write_text(''.join(f'{x.tolist()}\n' for x in IMAGES))
  (cli.folder / 'bad.jsonl').write_text(f'{IMAGES[0].tolist()}\n[1]\n')
  runs.AssertOneMessage(cli.Tool(*command, '--freeze', status=2), '--format=saved_model')
  runs.AssertOneMessage(cli.Tool(*command, '--examples=bad.jsonl', status=2), 'bad.jsonl:2: ')
  output = cli.Tool(*command, '--int8', '--examples', 'images.jsonl')
  assert "2 in int8. The activations' ranges are calibrated" in output
  assert 'on 5 examples' in output and len(output.splitlines()) == 8, output
  cli.Tool('predict', 'lite', 'images.jsonl', '--out=answers.jsonl')
  answers = map(json.loads, (cli.folder / 'answers.jsonl').read_text().splitlines())
  np.testing.assert_allclose([x['probs'] for x in answers], Probs(*Weights(run)), atol=0.04)


@pytest.mark.parametrize('engine', runs.Slow(['session', 'pjrt'], ['session']))
def test_a_quantised_run_answers_as_its_decoder_did(tmp_path, caplog, engine):
  run, saved, lite = (str(tmp_path / name) for name in ('run', 'saved', 'lite'))
  seen = Train(run, CONVNET, 'train.quantize.bits : 8', 30, engine=engine)
  about = predictor.Export(run, saved, options=INT8)
  assert about['weights']['trained_arrays'] == about['weights']['int8_arrays'] == 4
  assert about['check']['default']['outputs']['probs']['largest'] == 0
  found = predictor.Predictor(saved).Run('confidence', image=IMAGES)
  np.testing.assert_allclose(found, seen.confidence, atol=1e-3)
  weights = predictor.Export(run, lite, options=predictor.LiteRtOptions(int8=True))['weights']
  assert weights['bytes'] < 0.3 * weights['float_bytes'] and weights['layers'] == {'int8': 4}
  assert weights['ranges'] == 'trained or calibrated' and 'rounded again' not in caplog.text
  np.testing.assert_allclose(Interpreted(lite, image=IMAGES)['confidence'], found, atol=0.02)


@pytest.mark.slow
def test_another_grid_is_kept_by_a_saved_model_and_named_for_litert(tmp_path, monkeypatch, caplog):
  plain, domain = digits.ConvNet.Task, fake_quant.PassiveAsymQDomain.Params().Set(bits=6)
  changed = {'softmax.qdomain.default': domain}
  monkeypatch.setattr(digits.ConvNet, 'Task', lambda self: plain(self).Set(**changed))
  Train(run := str(tmp_path / 'run'), CONVNET, '', 30)
  predictor.Export(run, str(tmp_path / 'saved'), options=INT8)
  stored, w = Stored(tmp_path / 'saved'), 'digits/softmax/weight_0/var'
  trained = runs.Checkpoint(tmp_path / 'run')[w]
  wanted = tf.quantization.fake_quant_with_min_max_vars(trained, trained.min(), trained.max(), 6)
  codes, scale, zero = (stored.get(f'{w}/int8{part}', 0) for part in ('', '/scale', '/zero'))
  np.testing.assert_array_equal((codes.astype(np.float32) - zero) * scale, wanted)
  about = predictor.Export(run, str(tmp_path / 'lite'), options=predictor.LiteRtOptions(int8=True))
  assert '1 weights are rounded again' in caplog.text
  assert about['weights']['bytes'] < 0.3 * about['weights']['float_bytes']
  assert about['check']['default']['outputs']['probs']['relative'] < 0.05


@pytest.mark.slow
def test_the_masks_of_a_pruned_run_are_applied_and_not_stored(tmp_path):
  pruning = {'target_sparsity': 0.8, 'begin_pruning_step': 0, 'pruning_frequency': 1}
  pruning |= {'sparsity_function_end_step': 5}
  overrides = f"{WIDE}; train.pruned_weights : '.'; train.pruning_hparams_dict : {pruning}"
  Train(tmp_path / 'run', MLP, overrides, 10)
  predictor.Export(str(tmp_path / 'run'), str(tmp_path / 'out'), options=INT8)
  [w] = [x for x in Stored(tmp_path / 'out').values() if x.shape == (64, 400)]
  assert w.dtype == np.int8 and np.mean(w == 0) == pytest.approx(0.8, abs=0.01)


@pytest.mark.slow
def test_a_search_runs_in_litert_with_its_tokenizer_on_the_host(tmp_path):
  for seed, split in enumerate(['train', 'dev']):
    texts.WriteParallel(tmp_path, split, texts.Pairs(100, seed))
  overrides = texts.TINY_MT + '; task.model.stacked : True' + samples.Quick(150, 0.01)
  Train(run := str(tmp_path / 'run'), 'mt.text.Transformer', overrides, 150, tmp_path)
  sources = [source for source, _ in texts.Pairs(7, 2)] + ['red ' * 20]
  wanted, noticed = predictor.Predictor(run).PredictWithNotices({'text': sources})
  assert len(set(wanted['hypothesis'])) > 4 and noticed[-1]['cut']
  for name, options in (('saved', INT8), ('lite', predictor.LiteRtOptions(int8=True))):
    about = predictor.Export(run, str(tmp_path / name), options=options)
    found, own = predictor.Predictor(str(tmp_path / name)).PredictWithNotices({'text': sources})
    assert np.sum(found['hypothesis'] != wanted['hypothesis']) <= 1 and own[-1]['cut']
    np.testing.assert_allclose(found['score'], wanted['score'], atol=0.1)
    assert max(about['weights']['left_float'].values()) <= 4 * 100  # One for each id.

  # As a device would: with the vocabulary and the file, and nothing of TensorFlow's.
  pieces = sentencepiece.SentencePieceProcessor(
    f'{tmp_path}/lite/assets.extra/vocab/sentencepiece.model'
  )
  ids = pieces.encode(sources[0])
  row = np.int32([ids + [pieces.eos_id()] * (16 - len(ids))])
  out = Interpreted(tmp_path / 'lite', ids=row, length=np.int32([len(ids)]))
  assert (
    pieces.decode(out['ids'][0, : out['length'][0]].tolist()) == found['hypothesis'][0].decode()
  )


@pytest.mark.slow
def test_recurrent_layers_and_copying_run_in_litert(tmp_path):
  samples.WriteSummaries(tmp_path, 60)
  key, run = 'summarization.compression.PointerGenerator', str(tmp_path / 'run')
  Train(run, key, samples.TINY_SUMMARIZERS['PointerGenerator'], 1, tmp_path)
  about = predictor.Export(run, str(tmp_path / 'out'), options=predictor.LiteRtOptions())
  outputs = about['check']['default']['outputs']
  assert outputs['hypothesis']['same'] == 1 and outputs['score']['largest'] < 1e-4
  assert about['signatures']['serving_default']['inputs'] == ['copy_ids', 'ids', 'length']
