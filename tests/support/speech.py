"""Writes small corpora of recordings, in which each letter is a tone."""

import csv
import json
import pathlib

import numpy as np
import soundfile

RATE = 16000
LETTER_SECONDS = 0.1
TEXTS = {
  'train': ['ab', 'bad cab', 'a', 'face', 'be a bee', 'fed'],
  'dev': ['cab', 'deaf'],
  'test': ['bead', 'ace', 'f'],
}
_CODECS = {'.opus': ('OPUS', 'OGG'), '.sph': ('PCM_16', 'NIST')}


def Speak(text, rate=RATE):
  """Returns float32 [samples] of one signal at any rate. It has nothing above 3 kHz."""
  time = np.arange(round(max(len(text), 1) * LETTER_SECONDS * rate)) / rate
  letters = np.minimum(time / LETTER_SECONDS, len(text) - 1).astype(int)
  pitches = np.array([0 if c == ' ' else 300 + 100 * (ord(c) % 26) for c in text or ' '])
  swell = np.sin(np.pi * time / LETTER_SECONDS) ** 2
  return (0.5 * swell * np.sin(2 * np.pi * pitches[letters] * time)).astype(np.float32)


def WriteSound(path, samples, rate=RATE, subtype=None, **options):
  """Writes [samples] or [samples, channels] in the format of the suffix. Returns the path."""
  path = pathlib.Path(path)
  path.parent.mkdir(parents=True, exist_ok=True)
  usual, kind = _CODECS.get(path.suffix, (None, None))
  soundfile.write(path, samples, rate, subtype or usual, **{'format': kind, **options})
  return str(path)


def WriteList(path, rows):
  """Writes dicts as TSV, CSV or JSON Lines, by the suffix. Returns the path."""
  path = pathlib.Path(path)
  path.parent.mkdir(parents=True, exist_ok=True)
  with open(path, 'w', encoding='utf-8', newline='') as file:
    if path.suffix in ('.tsv', '.csv'):
      separator = '\t' if path.suffix == '.tsv' else ','
      writer = csv.DictWriter(file, list(rows[0]), delimiter=separator, lineterminator='\n')
      writer.writeheader()
      writer.writerows(rows)
    else:
      file.writelines(json.dumps(row) + '\n' for row in rows)
  return str(path)


def WriteCorpus(folder, texts=TEXTS, rate=RATE, suffix='.wav'):
  """Writes SPLIT.tsv and audio/SPLIT-NUMBER.wav for the texts of each split. Returns the folder."""
  for split, own in texts.items():
    rows = [{'audio': f'audio/{split}-{i}{suffix}', 'text': text} for i, text in enumerate(own)]
    for row in rows:
      WriteSound(f'{folder}/{row["audio"]}', Speak(row['text'], rate), rate)
    WriteList(f'{folder}/{split}.tsv', rows)
  return str(folder)


def WritePairs(folder, texts, rate=RATE, suffix='.wav'):
  """Writes NUMBER.wav and NUMBER.txt for each text. Returns the folder."""
  for i, text in enumerate(texts):
    WriteSound(f'{folder}/{i}{suffix}', Speak(text, rate), rate)
    pathlib.Path(f'{folder}/{i}.txt').write_text(text + '\n', 'utf-8')
  return str(folder)


def WriteChapter(folder, texts, speaker=19, chapter=198):
  """Writes one chapter of one of LibriSpeech's parts, such as `folder` = .../dev-clean."""
  start = f'{folder}/{speaker}/{chapter}/{speaker}-{chapter}'
  for i, text in enumerate(texts):
    WriteSound(f'{start}-{i:04}.flac', Speak(text))
  lines = [f'{speaker}-{chapter}-{i:04} {text}\n' for i, text in enumerate(texts)]
  pathlib.Path(f'{start}.trans.txt').write_text(''.join(lines), 'utf-8')
