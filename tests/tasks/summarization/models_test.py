import json

import numpy as np
import pytest
from rouge_score import rouge_scorer
import tensorflow as tf

from ciklo import model_registry
from ciklo.core import cluster_factory
from ciklo.core import errors
from ciklo.core.nested_map import NestedMap
from ciklo.executors.session import loop_form
from tests.support import runs
from tests.support import samples
from tests.support import texts

KEY, TINY = 'summarization.compression.', samples.TINY_SUMMARIZERS
UNCOMPILED = loop_form.LoopForm.GRAPH  # These few steps would not repay compiling.


def Overrides(name, folder):
  return TINY[name] + (samples.WriteBert(folder) if name.startswith('Draft') else '')


def Eager(name, folder, overrides=''):
  samples.WriteSummaries(folder)
  overrides = Overrides(name, folder) + overrides
  experiment = model_registry.GetExperiment(KEY + name, overrides, data_dir=str(folder))
  with cluster_factory.SetEval(True):
    task = experiment.Task('Dev').Instantiate()
    rows = task.input.ReadExamples(np.arange(3))
  return task, NestedMap(rows.Transform(tf.constant), weight=tf.ones(3))


@pytest.mark.parametrize('stemming, wanted', [(False, 0), (True, 100)])
def test_a_field_has_the_decoder_compare_stems(tmp_path, stemming, wanted):
  task, _ = Eager('PointerGenerator', tmp_path, f'; task.rouge_stemming : {stemming}')
  metric = task.CreateDecoderMetrics()['rouge_l']
  metric.Update('cats jumped', 'cat jumping')
  assert metric.value == wanted


def test_unknown_words_are_copied_and_scored_from_the_search(cli):
  pairs = samples.WriteSummaries(cli.folder)
  samples.WriteBert(cli.folder)
  overrides = TINY['PointerGenerator'] + samples.Quick(300, 0.02)
  overrides += f"; task.bert_score_encoder : '{cli.folder}'; task.dropout_prob : 0"
  cli.Train(overrides, f'--data_dir={cli.folder}', model=KEY + 'PointerGenerator')
  folder = cli.logdir / 'decoder_dev'
  scores, records = runs.Scores(folder)[300], runs.Records(folder, 300)
  assert [(x['source'], x['reference']) for x in records] == pairs[30:60]
  assert [x['line'] for x in records] == list(range(32, 62))
  assert np.mean([x['hypothesis'] == x['reference'] for x in records]) > 0.7
  for kind in ('rouge1', 'rouge2', 'rougeL'):
    each = [
      rouge_scorer.RougeScorer([kind]).score(x['reference'], x['hypothesis']) for x in records
    ]
    wanted = 100 * np.mean([x[kind].fmeasure for x in each])
    assert scores[f'rouge_{kind[-1].lower()}'] == pytest.approx(wanted, 1e-5)
  assert 0.9 < scores['bert_score'] < 1.0001 and list(folder.glob('figures/attention*.png'))


@pytest.mark.parametrize('name', TINY)
def test_the_search_and_teacher_forcing_give_one_probability(tmp_path, name):
  task, batch = Eager(name, tmp_path, '; task.search.length_normalization : 0')
  with cluster_factory.SetEval(True):
    encoded = task.ComputePredictions(task.theta, batch)
    found = task._Search(task.theta, encoded, batch.src, count=2)
    forced = task._LogProbs(task.theta, encoded, batch.src, found.ids[:, 1])
    assert np.isfinite(task.FProp(task.theta, batch)[0]['loss'][0])
  totals = [np.sum(row[:n]) for row, n in zip(forced, found.lengths[:, 1], strict=True)]
  np.testing.assert_allclose(totals, found.scores[:, 1], rtol=1e-4)


@pytest.mark.slow
def test_minimum_risk_alone_moves_the_weights_and_lowers_the_risk(tmp_path):
  samples.WriteSummaries(tmp_path)
  overrides = TINY['PointerGenerator'] + samples.Quick(200, 0.01)
  with texts.Driving(KEY + 'PointerGenerator', overrides, tmp_path, form=UNCOMPILED) as driver:
    driver.Train(25)  # From random weights, no hypothesis is better than another.
    weights = driver.Values()
  overrides += '; task.risk_weight : 1'
  with texts.Driving(KEY + 'PointerGenerator', overrides, tmp_path, form=UNCOMPILED) as driver:
    driver.Load(weights)
    before = driver.Evaluate('Dev')
    driver.Train(60)
    after, name = driver.Evaluate('Dev'), 'summarizer/decoder/attention/query_var/var'
    assert np.abs(driver.Values()[name] - weights[name]).max() > 0.01
  assert after['loss'] == pytest.approx(after['risk']) and after['risk'] < before['risk'] - 0.1


def test_risk_is_mixed_with_cross_entropy(tmp_path):
  task, batch = Eager('Transformer', tmp_path, '; task.risk_weight : 0.25')
  with cluster_factory.SetEval(True):
    values = {name: float(pair[0]) for name, pair in task.FProp(task.theta, batch)[0].items()}
  assert values['loss'] == pytest.approx(0.75 * values['log_pplx'] + 0.25 * values['risk'], 1e-5)


def test_a_refined_place_sees_both_sides_and_not_itself(tmp_path):
  task, batch = Eager('DraftRefine', tmp_path)
  for ref, value in task.PretrainedValues().items():
    ref.deref().assign(value)

  def Logits(draft):
    draft, places = tf.constant([draft] * 3), tf.constant([[0, 1, 2]] * 3)
    with cluster_factory.SetEval(True):
      encoded = task.ComputePredictions(task.theta, batch)
      return task._Refine(task.theta, encoded, batch.src, draft, draft != 102, places).logits[0]

  base = Logits([104, 105, 106, 102, 102])
  assert list(np.abs(Logits([104, 107, 106, 102, 102]) - base).max(1) > 1e-6) == [1, 0, 1]
  words = np.float32([[1, 1, 1, 1, 1, 1, 0], [1, 1, 0, 0, 0, 0, 0], [0] * 7])
  places, weights = task._Masked(tf.constant(words))
  np.testing.assert_allclose(
    weights, np.take_along_axis(words, places.numpy(), 1) * [[1.5], [1], [0]]
  )


@pytest.mark.slow
def test_a_frozen_bert_stays_while_both_stages_learn(tmp_path):
  samples.WriteSummaries(tmp_path)
  overrides = Overrides('DraftRefine', tmp_path) + samples.Quick(60, 0.03)
  with texts.Driving(
    KEY + 'DraftRefine', overrides + '; task.encoder.frozen : True', tmp_path, form=UNCOMPILED
  ) as driver:
    first, last, records = driver.Train(3), driver.Train(57), []
    scores, table = (
      driver.Decode('Dev', records.append),
      driver.Values()['summarizer/encoder/words/wm/var'],
    )
  wanted = samples.BERT['weights']['bert.embeddings.word_embeddings.weight']
  np.testing.assert_array_equal(table, np.float32(wanted))
  for stage in ('draft', 'refine'):
    assert last[f'{stage}_loss'] < first[f'{stage}_loss'] and last[f'{stage}_accuracy'] > 0.1
  assert {'rouge_l', 'draft_rouge_l'} <= scores.keys() and 'bert_score' not in scores
  assert {'draft', 'hypothesis'} <= records[0].keys()


@pytest.mark.slow
def test_the_tagger_mends_a_draft_that_the_search_cut_short(tmp_path):
  samples.WriteSummaries(tmp_path)
  overrides = Overrides('DraftEdit', tmp_path) + samples.Quick(300, 0.03)
  overrides += '; task.search.max_length : 1; task.encoder.dropout_prob : 0'
  with texts.Driving(KEY + 'DraftEdit', overrides, tmp_path, form=UNCOMPILED) as driver:
    driver.Train(300)
    scores, state = driver.Decode('Dev', lambda _: None), driver.Values()
  assert scores['rouge_l'] > scores['draft_rouge_l'] + 10
  entries = (tmp_path / 'vocab.txt').read_text().splitlines()
  assert list(state['summarizer/continuations/var']) == [x.startswith('##') for x in entries]


@pytest.mark.parametrize('add_above, wanted', [(1, 'tgt'), (0, 'src')])
def test_the_widest_thresholds_leave_a_draft_or_fill_it_up(tmp_path, add_above, wanted):
  task, batch = Eager('DraftEdit', tmp_path, f'; task.drop_below : 0; task.add_above : {add_above}')
  length = tf.math.count_nonzero(batch.tgt.weights, 1, dtype=tf.int32)
  with cluster_factory.SetEval(True):
    encoded = task.ComputePredictions(task.theta, batch)
    out = task._Finish(task.theta, encoded, batch.src, batch.tgt.labels, length)
  whole = {'tgt': batch.tgt.labels, 'src': batch.src.copy_ids[:, 1:]}[wanted].numpy()
  for ids, count, row in zip(out.ids.numpy(), out.length.numpy(), whole, strict=True):
    assert count and list(ids[:count]) == list(row[row != 102])


def test_own_files_are_split_once_and_a_bad_row_is_named(tmp_path):
  def Summaries(dataset, overrides):
    experiment = model_registry.GetExperiment(
      KEY + 'PointerGenerator', overrides, '', str(tmp_path)
    )
    source = experiment.Input(dataset).Instantiate()
    return list(map(int, source.ReadExamples(np.arange(source.NumExamples())).tgt.text))

  rows = [json.dumps({'body': f'text {i}', 'title': str(i)}) + '\n\n' for i in range(25)]
  own = "input.file_pattern : '*.jsonl'; input.columns : ['body', 'title']"
  (path := tmp_path / 'news.jsonl').write_text(''.join(rows))
  splits = [Summaries(dataset, own) for dataset in ('Test', 'Dev', 'Train')]
  assert splits == [[0, 1], [2, 3], list(range(4, 25))]
  path.write_text(''.join(rows) + '{"body": "x"}\n')
  with pytest.raises(errors.UserError, match=r"news\.jsonl:51: there is no column 'title'"):
    Summaries('Train', own)
  (tmp_path / 'train.jsonl').write_text(''.join(rows))
  with pytest.raises(errors.UserError, match=r'a pattern with \{split'):
    Summaries('Train', own)
  assert Summaries('Train', own.replace('*', '{split}')) == list(range(25))
