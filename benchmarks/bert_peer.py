"""What `transformers` and `bert-score` give for BERT. It runs in an environment without Ciklo.

bert_peer.py MODEL PAIRS.json OUT.npz    ids, outputs and scores of a pretrained model
bert_peer.py OUT.json                    a tiny random model, for tests/vectors
"""

import json
import pathlib
import sys
import tempfile
from typing import Any

import bert_score
import numpy as np
import torch
import transformers

_WORDS = [
  'a',
  'b',
  'c',
  'e',
  'r',
  'd',
  'red',
  '##d',
  '##e',
  '##a',
  'cat',
  '##s',
  '.',
  ',',
  '$',
  '\\',
  '犬',
  'ᄒ',
  '##ᅡ',
  '##ᆫ',
]
_PAIRS = [
  ('Red cats, réd cat.', 'red CATS'),
  ('犬$\\ 猫 한', 'a\u200bd zebra\u00a0b'),
  ('a b', 'a b'),
]


def _Results(name: str, pairs: Any) -> dict[str, Any]:
  tokenizer = transformers.BertTokenizer.from_pretrained(name, model_max_length=512)
  model = transformers.AutoModel.from_pretrained(name).eval()
  references, hypotheses = map(list, zip(*pairs, strict=True))
  ids = tokenizer(references + hypotheses).input_ids
  scores = []
  for depth in (1, 2):
    # One pair at a time, since in a batch the package lets a token match padding, with 0.
    scorer = bert_score.BERTScorer(name, num_layers=depth)
    scorer._tokenizer.model_max_length = 512
    scores.append(scorer.score(hypotheses, references, batch_size=1)[2].tolist())
  outputs = [model(torch.tensor([row])).last_hidden_state[0].numpy() for row in ids]
  return {'ids': ids, 'outputs': outputs, 'scores': scores}


def _Pretrained(name: str, pairs: str, out: str) -> None:
  found = _Results(name, json.loads(pathlib.Path(pairs).read_text()))
  versions = f'transformers {transformers.__version__}, bert-score {bert_score.__version__}'
  joined = {key: np.concatenate(found[key]) for key in ('ids', 'outputs')}
  np.savez(out, **joined, scores=found['scores'], versions=versions)


def _Tiny(out: str) -> None:
  torch.manual_seed(0)
  vocabulary = ['[PAD]', *(f'[unused{i}]' for i in range(99))]
  vocabulary += ['[UNK]', '[CLS]', '[SEP]', '[MASK]', *_WORDS]
  config = {'hidden_size': 6, 'intermediate_size': 5, 'max_position_embeddings': 20}
  config |= {'num_attention_heads': 2, 'num_hidden_layers': 2, 'vocab_size': len(vocabulary)}
  model, weights = transformers.BertModel(transformers.BertConfig(**config)), {}
  for name, weight in model.named_parameters():
    weight.copy_((torch.randn_like(weight) / 2 + ('Norm.weight' in name)).round(decimals=2))
    weights[f'bert.{name}'] = weight.double().round(decimals=2).tolist()
  with tempfile.TemporaryDirectory() as folder:
    model.save_pretrained(folder)
    pathlib.Path(folder, 'vocab.txt').write_text('\n'.join(vocabulary) + '\n', encoding='utf-8')
    case = _Results(folder, _PAIRS)
  case['outputs'] = [x.astype(float).round(6).tolist() for x in case['outputs']]
  case |= {'config': config, 'weights': weights, 'vocabulary': vocabulary, 'pairs': _PAIRS}
  pathlib.Path(out).write_text(json.dumps([case]) + '\n')


if __name__ == '__main__':
  with torch.no_grad():
    (_Tiny if len(sys.argv) == 2 else _Pretrained)(*sys.argv[1:])
