"""Holds BERT in Ciklo's layers to `transformers`, and its BERTScore to `bert-score`."""

import argparse
import json
import pathlib
import subprocess
import sys
import tempfile

import numpy as np

from benchmarks import baselines
from benchmarks import timing

_MODEL = 'google/bert_uncased_L-2_H-128_A-2'


def Main() -> None:
  parser = argparse.ArgumentParser(description=__doc__)
  parser.add_argument('peer', metavar='PYTHON', help='a Python with torch and bert-score')
  parser.add_argument('--data_dir', required=True, help='the folder with the CSV file')
  args = parser.parse_args()
  rows = baselines.Examples('summarization.compression.PointerGenerator', 'Dev', args.data_dir)
  pairs = [(a.decode(), b.decode()) for a, b in zip(rows.src.text, rows.tgt.text, strict=True)]
  pairs = [*pairs[:200], ('Grüße aus İstanbul, 서울!', '犬 costs $5 \\ ½ 😀')]
  with tempfile.TemporaryDirectory() as name:
    given, out = pathlib.Path(name, 'pairs.json'), pathlib.Path(name, 'peer.npz')
    given.write_text(json.dumps(pairs))
    subprocess.run([args.peer, timing.FOLDER / 'bert_peer.py', _MODEL, given, out], check=True)
    peer = dict(np.load(out))
  from ciklo.tasks.summarization import bert_score

  references, hypotheses = zip(*pairs, strict=True)
  scorers = [bert_score.Scorer(_MODEL, depth) for depth in (1, 2)]
  own, texts = scorers[1].tokenizer, references + hypotheses
  ids = [i for row in own.Encode(texts) for i in (own.sos_id, *row, own.eos_id)]
  if ids != peer['ids'].tolist():
    sys.exit('The ids differ.')
  outputs = np.abs(np.concatenate(scorers[1].Embed(texts)) - peer['outputs']).max()
  scores = np.abs([x.Score(references, hypotheses) for x in scorers] - peer['scores']).max()
  print(f'{peer["versions"]}: the {len(ids):,} ids of {len(pairs)} pairs are the same')
  print(f'outputs differ by at most {outputs:.1e}, and BERTScore by {scores:.1e}')
  sys.exit(bool(max(outputs, scores) > 1e-4))


if __name__ == '__main__':
  Main()
