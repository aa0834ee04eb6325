"""What the `transformers` library gives for GPT-2. It runs in an environment without Ciklo.

gpt2_peer.py MODEL PROMPTS_FILE LENGTH OUT.npz    logits and greedy texts of a pretrained model
gpt2_peer.py OUT.json                             a tiny random model, for tests/vectors
"""

import json
import pathlib
import sys

import numpy as np
import torch
import transformers


def _Pretrained(name: str, prompts: str, length: str, out: str) -> None:
  tokenizer = transformers.AutoTokenizer.from_pretrained(name)
  model = transformers.AutoModelForCausalLM.from_pretrained(name).eval()
  texts, logits, rows = [], [], []
  for prompt in pathlib.Path(prompts).read_text(encoding='utf-8').splitlines():
    given = tokenizer(prompt, return_tensors='pt')
    ids = model.generate(**given, do_sample=False, max_length=int(length) + 1)
    texts.append(tokenizer.decode(ids[0], skip_special_tokens=True))
    rows.append(np.resize(ids[0].numpy(), int(length)))
    logits.append(model(torch.tensor(rows[-1][None])).logits[0].numpy())
  np.savez(out, texts=texts, ids=rows, logits=logits, version=transformers.__version__)


def _Tiny(out: str) -> None:
  torch.manual_seed(0)
  sizes = {'n_embd': 4, 'n_head': 2, 'n_layer': 2, 'n_positions': 16, 'vocab_size': 12}
  config = sizes | {'bos_token_id': 11, 'eos_token_id': 11}
  model = transformers.GPT2LMHeadModel(transformers.GPT2Config(**config)).eval()
  weights = {}
  for name, weight in model.named_parameters():
    weight.copy_(torch.randn_like(weight).round(decimals=2))
    weights[name] = weight.double().round(decimals=2).tolist()
  ids = torch.randint(0, 11, [1, 8])
  case = {
    'config': config,
    'weights': weights,
    'ids': ids.tolist(),
    'logits': model(ids).logits.double().round(decimals=6).tolist(),
    'greedy': model.generate(ids[:, :3], do_sample=False, max_length=13).tolist(),
  }
  pathlib.Path(out).write_text(json.dumps([case]) + '\n')


if __name__ == '__main__':
  with torch.no_grad():
    (_Tiny if len(sys.argv) == 2 else _Pretrained)(*sys.argv[1:])
