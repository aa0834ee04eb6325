"""Each kind of built-in model exports, and answers as its decoder does."""

import io

import numpy as np
from PIL import Image
import pytest

from ciklo import model_registry
from ciklo import predictor
from ciklo.core import errors
from ciklo.core import program
from ciklo.core.audio import sound
from ciklo.executors import driver
from ciklo.executors.export import subgraphs
from tests.support import runs
from tests.support import samples
from tests.support import texts
from tests.support.exports import Exported

_LM = f'{texts.TINY_LM}; task.search.max_length : 12; input.prompt_length : 3'


def Texts(rows):
  return [x.decode() for x in rows]


def AssertSame(found, records, *names):
  for name in names:
    wanted = [record[name] for record in records]
    if found[name].dtype == object:
      assert Texts(found[name]) == wanted and any(wanted)
    else:
      np.testing.assert_allclose(found[name], wanted, atol=1e-3)


def test_every_experiment_defines_inference():
  for key, cls in model_registry.GetAllRegisteredClasses().items():
    if cls.__module__.startswith('ciklo.'):
      experiment = model_registry.GetExperiment(key)
      for name in experiment.task_names or ['']:
        subgraphs.Check(experiment.OfTask(name))


@pytest.mark.parametrize('key', ['image.digits.Mlp', 'nas.digits.Search'])
def test_images(tmp_path, key):
  with Exported(key, 'eval.samples_per_summary : 9', tmp_path, False) as (source, records, served):
    AssertSame(served.Predict({'image': source.ReadExamples(np.arange(9)).image}), records, 'guess')


def test_translation(tmp_path):
  for seed, split in enumerate(['train', 'dev']):
    texts.WriteParallel(tmp_path, split, [*texts.Pairs(5, seed), ('Ünknown ' * 20, 'x')])
  with Exported('mt.text.Transformer', texts.TINY_MT, tmp_path) as (_, records, served):
    found = served.Predict({'text': [x['source'] for x in records]})
    AssertSame(found, records, 'hypothesis', 'score')
  assert (tmp_path / 'run/vocab/sentencepiece.model').exists()


@pytest.mark.parametrize(
  'key', [f'lm.shakespeare.{x}' for x in ('Transformer', 'TransformerXL', 'Moe')]
)
def test_language_models(tmp_path, key):
  (tmp_path / 'input.txt').write_text(texts.Verse())
  (tmp_path / 'prompts.txt').write_text('red\nbig c\n$\n')
  overrides = (
    _LM + '; input.tokenizer.vocab_size : 24' + '; task.body.stacked : True' * ('Moe' in key)
  )
  with Exported(key, overrides, tmp_path) as (_, records, served):
    prompts = {'prompt': ['red', 'big c', '$']}
    AssertSame(served.Predict(prompts), records, 'text')
    assert served.outputs.keys() == {'text'}  # As in release 0.1.
    if key.endswith('Transformer'):
      told = predictor.Predictor(f'{tmp_path}/run', 'with_finish_reason').Predict(prompts)
      AssertSame(told, records, 'text', 'finish_reason')


def test_a_language_model_of_words_and_lines(tmp_path):
  for split in ('train', 'valid'):
    (tmp_path / f'ptb.{split}.txt').write_text('red big cat dog\n' * 2)
  overrides = (
    _LM + '; input.tokenizer.vocab_size : 7; input.batch_size : 1; eval.samples_per_summary : 1'
  )
  with Exported('lm.ptb.Lstm', overrides, tmp_path) as (_, records, served):
    AssertSame(served.Predict({'prompt': ['red big cat']}), records[:1], 'text')


def test_xlnet_and_its_classifier(tmp_path):
  (tmp_path / 'input.txt').write_text(texts.Verse())
  with Exported('lm.shakespeare.XLNet', texts.TINY_LM, tmp_path) as (_, _, served):
    a, b, c = served.Run('embedding', text=['red', 'dog', 'red'])
    assert np.allclose(a, c, atol=1e-6) and not np.allclose(a, b)
  (folder := tmp_path / 'labelled').mkdir()
  for split in ('train', 'dev'):
    (folder / f'{split}.csv').write_text(
      'text,label\n' + ''.join(f'{x},1\n' for x, _ in texts.Pairs(9))
    )
  with Exported('lm.shakespeare.XLNetClassifier', texts.TINY_LM, folder) as (_, records, served):
    AssertSame(served.Predict({'text': [x['text'] for x in records]}), records, 'guess')


@pytest.mark.parametrize('name', runs.Slow(samples.TINY_SUMMARIZERS, ['PointerGenerator']))
def test_summarization(tmp_path, name):
  samples.WriteSummaries(tmp_path, 60)
  overrides = samples.TINY_SUMMARIZERS[name] + (
    samples.WriteBert(tmp_path) if name.startswith('Draft') else ''
  )
  with Exported(f'summarization.compression.{name}', overrides, tmp_path) as (_, records, served):
    AssertSame(found := served.Predict({'text': [x['source'] for x in records]}), records, *found)


def test_lines(tmp_path):
  samples.WriteLines(tmp_path, lines=3)
  with Exported('ocr.archiscribe.Attention', samples.TINY_OCR, tmp_path) as (_, records, served):
    images = [(tmp_path / x['name']).read_bytes() for x in records]
    AssertSame(served.Predict({'image': images}), records, 'hypothesis', 'score')
    grey = np.asarray(Image.open(io.BytesIO(images[1])))
    Image.fromarray(np.stack([0 * grey, 255 - grey], -1)).save(clear := io.BytesIO(), 'PNG')
    AssertSame(served.Predict({'image': [clear.getvalue()]}), records[1:2], 'score')
    Image.new('L', (49, 8)).save(wide := io.BytesIO(), 'PNG')
    _, noticed = served.PredictWithNotices({'image': [images[0], wide.getvalue()]})
    assert [row['squeezed'] for row in noticed] == [False, True]
    with pytest.raises(errors.UserError, match='no PNG or JPEG'):
      served.Predict({'image': [b'GIF89a']})


@pytest.mark.parametrize('name', runs.Slow(['Ctc', 'Las', 'Transducer']))
def test_speech(tmp_path, name):
  samples.WriteSpeech(tmp_path)
  with Exported(f'asr.an4.{name}', samples.TINY_ASR, tmp_path) as (_, records, served):
    paths = [str(tmp_path / x['name']) for x in records]
    assert len(paths) == 3 and any(x['hypothesis'] for x in records)
    for path, record, one in zip(paths, records, served.TranscribeFiles(paths), strict=True):
      whole = served.Predict({'waveform': [sound.Read(path, 8000)], 'rate': 8000})
      assert one.hypothesis == whole['hypothesis'][0].decode() == record['hypothesis']
      np.testing.assert_allclose([one.score, whole['score'][0]], record['score'], atol=1e-3)
    # The graph's resampler is near that of files, and not equal to it.
    other = served.Predict({'waveform': [sound.Read(path, 16000)], 'rate': 16000})
    np.testing.assert_allclose(other['score'], whole['score'], rtol=0.05)
    assert served.Transcribe([], 8000) == ''
    assert np.isfinite(served.Run('score', waveform=[[0.5]], rate=8000)).all()


@pytest.mark.parametrize('name', ['Pixel2Mesh', 'Pixel2MeshMultiView'])
def test_meshes(tmp_path, name):
  samples.WriteMeshes(tmp_path)
  overrides = samples.TINY_MESH + '; eval.samples_per_summary : 2'
  with Exported(f'mesh.views.{name}', overrides, tmp_path) as (source, _, served):
    rows = source.ReadExamples(np.arange(2))
    found = served.Predict({k: rows[k] if k in rows else rows.images[:, 0] for k in served.inputs})
    with driver.Driver(model_registry.GetExperimentOfRun(f'{tmp_path}/run')) as own:
      scorer = own.Scorer(program.DecodeProgram, 'Dev')
      np.testing.assert_allclose(found['vertices'], scorer.Predict(rows, 0).vertices, atol=1e-5)
    assert found['faces'].shape == (2, 80, 3)
    for message, fields in (
      ('on white', {'images': 255 - rows.images}),
      ('orthonormal', {'rotations': 2 * rows.rotations}),
    ):
      given = {**rows, **fields}
      if served.inputs.keys() >= fields.keys():
        with pytest.raises(errors.UserError, match=message):
          served.Predict({k: given[k] for k in served.inputs})
