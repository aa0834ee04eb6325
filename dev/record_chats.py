"""Renews `tests/vectors/chats.json`: what `transformers` and `trl` make of texts and conversations.

Run `python -m dev.record_chats` where those two and pytest are installed.
"""

import importlib
import json
import pathlib
import tempfile
from typing import Any

from tests.support import chats

TEXTS = [
  'cat dog',
  ' cat',
  "a   12 cat'S\n\n123\r\n \n!\n",
  'e\u0301 犬 <think>',
  'cat<|im_end|>dog</s>cat <s> a',
  '',
]
_TURNS = chats.Messages('red cat ', 'dog', '  12', 'a cat\n')
CHATS = [
  {'prompt': _TURNS[:1], 'completion': _TURNS[1:2]},
  {'prompt': _TURNS[:3], 'completion': _TURNS[3:]},
]
PLAIN_CHATS = [{'prompt': 'red', 'completion': ' cat'}, {'prompt': 'red ', 'completion': 'a cat'}]
PAIRS = [{'prompt': _TURNS[:1], 'chosen': _TURNS[1:2], 'rejected': _TURNS[3:]}]
PLAIN_PAIRS = [{'prompt': 'red ', 'chosen': 'a cat', 'rejected': 'cat'}]


def Prepared(folder: str, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
  """Returns each row with the ids that a trainer of `trl` gives it."""
  transformers, trl, datasets = map(importlib.import_module, ['transformers', 'trl', 'datasets'])
  own = transformers.AutoTokenizer.from_pretrained(folder)
  sizes = {'hidden_size': 8, 'intermediate_size': 8, 'num_attention_heads': 1}
  config = transformers.LlamaConfig(vocab_size=len(own), num_hidden_layers=1, **sizes)
  model, kind = transformers.LlamaForCausalLM(config), 'DPO' if 'chosen' in rows[0] else 'SFT'
  with tempfile.TemporaryDirectory() as scratch:
    trainer = getattr(trl, f'{kind}Trainer')(
      model,
      args=getattr(trl, f'{kind}Config')(scratch, use_cpu=True, bf16=False, report_to=[]),
      train_dataset=datasets.Dataset.from_list(rows),
      processing_class=own,
      **({'ref_model': transformers.LlamaForCausalLM(config)} if kind == 'DPO' else {}),
    )
  result = []
  for row, made in zip(rows, trainer.train_dataset, strict=True):
    batch = trainer.data_collator([made])
    counted = batch['completion_mask'] if kind == 'DPO' else batch['labels'] != -100
    real = batch['attention_mask'].bool()
    ids, weights = (
      [x[keep].int().tolist() for x, keep in zip(values, real, strict=True)]
      for values in (batch['input_ids'], counted)
    )
    result.append({'row': row, 'ids': ids, 'counted': weights})
  return result


def Record(folder: str) -> dict[str, Any]:
  """Returns the case of the model in a folder."""
  own = importlib.import_module('transformers').AutoTokenizer.from_pretrained(folder)
  ids = own(TEXTS, add_special_tokens=False).input_ids
  return {
    'texts': TEXTS,
    'ids': ids,
    'split_ids': own(TEXTS, add_special_tokens=False, split_special_tokens=True).input_ids,
    'decoded': [own.decode(x, skip_special_tokens=True) for x in ids],
    'start_ids': own('').input_ids,
    'templated': Prepared(folder, CHATS) + Prepared(folder, PAIRS),
    'plain': Prepared(folder, PLAIN_CHATS) + Prepared(folder, PLAIN_PAIRS),
  }


def Main() -> None:
  """Writes the file."""
  lines = []
  for kind in chats.KINDS:
    with tempfile.TemporaryDirectory() as folder:
      chats.WriteKind(pathlib.Path(folder), kind)
      lines.append(json.dumps({'name': kind, **Record(folder)}, separators=(',', ':')))
  path = pathlib.Path(__file__).parents[1] / 'tests/vectors/chats.json'
  path.write_text('[\n' + ',\n'.join(lines) + '\n]\n')


if __name__ == '__main__':
  Main()
