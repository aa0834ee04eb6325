"""Compares the rate of tokenising with that of the `tokenizers` library on the same cores.

Ciklo's time is for all of it: from the file to the corpus on disk. The library gets the texts in
memory, in batches, and is timed twice: until it has given the ids, and for `encode_batch` alone.
The three take turns, and each figure is the median. The text is made up unless a file is given.
"""

import argparse
import gc
import json
import pathlib
import tempfile
import time

import numpy as np

from benchmarks import streaming
from ciklo.executors import process

_DOCUMENT_LINES = 40
_BATCH_CHARACTERS = 1 << 20


def _Cases(folder: pathlib.Path, lines: list[str]) -> dict[str, list[str]]:
  """Writes the text in three forms, and returns the texts of each file."""
  import pyarrow
  from pyarrow import parquet

  starts = range(0, len(lines), _DOCUMENT_LINES)
  documents = [''.join(lines[i : i + _DOCUMENT_LINES]) for i in starts]
  (folder / 'lines.txt').write_text(''.join(lines), 'utf-8')
  (folder / 'documents.jsonl').write_text(
    ''.join(json.dumps({'text': x}) + '\n' for x in documents)
  )
  parquet.write_table(pyarrow.table({'text': documents}), folder / 'documents.parquet', 1000)
  return {'lines.txt': lines, 'documents.jsonl': documents, 'documents.parquet': documents}


def _Times(path: pathlib.Path, texts: list[str], model: str, rounds: int) -> np.ndarray:
  """Returns [3, 2]: the seconds of Ciklo, the library and its call, by the clock and of CPU."""
  import tokenizers

  from ciklo.core.text import hub
  from ciklo.core.text import hub_files
  from ciklo.tasks.lm import inputs

  library = tokenizers.Tokenizer.from_file(hub_files.Locate(model, 'tokenizer.json'))
  library = library.compile() if hasattr(library, 'compile') else library
  tokenizer = hub.HubTokenizer.Params().Set(pretrained=model, vocab_size=library.get_vocab_size())
  encode = getattr(library, 'encode_batch_fast', library.encode_batch)
  size = max(len(texts) * _BATCH_CHARACTERS // sum(map(len, texts)), 1)
  batches = [texts[i : i + size] for i in range(0, len(texts), size)]
  tokenizer.split_special_tokens = True  # As in lm.llama.SmolLm2.
  p = inputs.StreamInput.Params().Set(file_pattern=str(path), tokenizer=tokenizer, batch_size=1)
  source = p.Instantiate()
  assert source.prepared_tokenizer  # Neither side is timed for loading the vocabulary.

  def Own() -> int:
    vars(source).pop('_corpus', None)
    return source._corpus.facts['tokens']

  def Ids() -> int:
    return sum(len(x.ids) for batch in batches for x in encode(batch, add_special_tokens=False))

  def Call() -> int:
    return sum(len(encode(batch, add_special_tokens=False)) for batch in batches)

  Own(), Ids()  # Both fill the library's cache of words.
  gc.freeze()
  times = []
  for work in [Own, Ids, Call] * rounds:
    start = np.array([time.perf_counter(), time.process_time()])
    work()
    times.append([time.perf_counter(), time.process_time()] - start)
  return np.median(np.reshape(times, [rounds, 3, 2]), 0)


def Main() -> None:
  parser = argparse.ArgumentParser(description=__doc__)
  parser.add_argument('text', nargs='?', type=pathlib.Path, help='a file of UTF-8 text')
  parser.add_argument('--megabytes', type=int, default=40, help='of made-up text')
  parser.add_argument('--model', default='HuggingFaceTB/SmolLM2-135M')
  parser.add_argument('--rounds', type=int, default=3)
  args = parser.parse_args()
  process.ImportTensorFlow()
  with tempfile.TemporaryDirectory() as name:
    folder = pathlib.Path(name)
    if not args.text:
      streaming.Write(folder, args.megabytes)
    paths = [args.text] if args.text else sorted(folder.glob('train.*'))
    text = ''.join(path.read_text('utf-8') for path in paths).strip()
    megabytes = len(text.encode()) / 1e6
    print(f'{megabytes:.0f} MB; in MB/s, with the seconds of CPU in brackets.\n')
    print('| File | Ciklo | Library, to the ids | Share | Its call alone | Share |')
    print('| --- ' * 6 + '|')
    for file, texts in _Cases(folder, [line + '\n' for line in text.split('\n')]).items():
      times = _Times(folder / file, texts, args.model, args.rounds)
      own, ids, call = (f'{megabytes / clock:.0f} ({cpu:.2f})' for clock, cpu in times)
      shares = [f'{clock / times[0, 0]:.0%}' for clock, _ in times]
      print(f'| {file} | {own} | {ids} | {shares[1]} | {call} | {shares[2]} |', flush=True)


if __name__ == '__main__':
  Main()
