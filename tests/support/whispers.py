"""Generated speech, tiny Whispers, and what `transformers` computed for them."""

import json
import pathlib
import shutil
import wave

import numpy as np
import pytest

from ciklo import model_registry

STORED = pathlib.Path(__file__).parents[1] / 'stored/whisper'
RESULTS = json.loads((STORED / 'results.json').read_text())
KEY, SPEECH = 'asr.whisper.Tiny', RESULTS['speech']


def Recordings(time=27_000):
  """Returns the waveforms [2, time] of `SPEECH`, and their lengths."""
  rows = []
  for language in SPEECH:
    with wave.open(str(STORED / f'{language}.wav')) as file:
      rows.append(np.frombuffer(file.readframes(file.getnframes()), np.int16) / 32768)
  return np.float32([np.pad(x, (0, time - len(x))) for x in rows]), np.int32(list(map(len, rows)))


def WriteData(folder):
  """Writes `SPEECH` as each split."""
  pytest.importorskip('soundfile', reason='needs the extra `audio`')
  for language in SPEECH:
    shutil.copy(STORED / f'{language}.wav', folder)
  rows = ''.join(f'{language}.wav\t{text}\n' for language, text in SPEECH.items())
  for split in ('train', 'dev', 'test'):
    (folder / f'{split}.tsv').write_text(f'audio\ttext\n{rows}', encoding='utf-8')


def Write(folder, model='multilingual', **changes):
  """Writes data and `folder / 'model'`, with changes by file, and returns overrides for them."""
  pytest.importorskip('safetensors', reason='needs the extra `hub`')
  WriteData(folder)
  shutil.copytree(STORED / model, own := folder / 'model', dirs_exist_ok=True)
  for name, values in changes.items():
    path = own / f'{name}.json'
    path.write_text(json.dumps(json.loads(path.read_text()) | values))
  return f"task.pretrained : '{own}'; input.max_seconds : 2; input.num_buckets : 1"


def Experiment(folder, overrides='', model='multilingual', **changes):
  """Returns the experiment on a tiny model."""
  own = f'{Write(folder, model, **changes)}; input.batch_size : 2; {overrides}'
  return model_registry.GetExperiment(KEY, own, '', str(folder)).FollowPretrained()
