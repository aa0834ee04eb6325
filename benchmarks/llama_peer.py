"""What `transformers`, `peft` and `trl` give. It runs in an environment without Ciklo.

llama_peer.py texts MODEL PROMPTS OUT.npz     ids, logits and greedy texts
llama_peer.py sft MODEL ADAPTERS ROWS         prints the loss on conversations
llama_peer.py dpo MODEL TUNED ROWS            prints the loss on preferences
llama_peer.py generate MODEL                  answers lines of prompts' ids with seconds and ids
"""

import json
import pathlib
import sys
import tempfile
import time

import datasets
import numpy as np
import peft
import torch
import transformers
import trl

NEW_TOKENS = 32


def _Model(name: str) -> transformers.PreTrainedModel:
  return transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()


def _Texts(name: str, prompts: str, out: str) -> None:
  tokenizer, model = transformers.AutoTokenizer.from_pretrained(name), _Model(name)
  found = {'texts': []}
  for i, prompt in enumerate(pathlib.Path(prompts).read_text(encoding='utf-8').splitlines()):
    given = tokenizer(prompt, return_tensors='pt')
    ids = model.generate(**given, do_sample=False, max_new_tokens=64)
    found['texts'].append(tokenizer.decode(ids[0], skip_special_tokens=True))
    found |= {f'prompt{i}': given.input_ids[0], f'ids{i}': ids, f'logits{i}': model(ids).logits}
  np.savez(out, **found)


def _Loss(trainer: type, config: type, name: str, path: str, **models: object) -> None:
  rows = [json.loads(line) for line in pathlib.Path(path).read_text().splitlines()]
  data, tokenizer = (
    datasets.Dataset.from_list(rows),
    transformers.AutoTokenizer.from_pretrained(name),
  )
  with tempfile.TemporaryDirectory() as folder:
    args = config(folder, per_device_eval_batch_size=len(rows), bf16=False, use_cpu=True)
    own = trainer(
      **models, args=args, train_dataset=data, eval_dataset=data, processing_class=tokenizer
    )
    print(own.evaluate()['eval_loss'])


def _Sft(name: str, adapters: str, rows: str) -> None:
  model = peft.PeftModel.from_pretrained(_Model(name), adapters, is_trainable=True)
  _Loss(trl.SFTTrainer, trl.SFTConfig, name, rows, model=model)


def _Dpo(name: str, tuned: str, rows: str) -> None:
  _Loss(trl.DPOTrainer, trl.DPOConfig, tuned, rows, model=_Model(tuned), ref_model=_Model(name))


def _Generate(name: str) -> None:
  model = _Model(name)
  for line in sys.stdin:
    ids, start = torch.tensor(json.loads(line)), time.perf_counter()
    out = model.generate(
      ids, attention_mask=torch.ones_like(ids), do_sample=False, max_new_tokens=NEW_TOKENS
    )
    print(json.dumps([time.perf_counter() - start, out.tolist()]), flush=True)


if __name__ == '__main__':
  with torch.no_grad():
    {'texts': _Texts, 'sft': _Sft, 'dpo': _Dpo, 'generate': _Generate}[sys.argv[1]](*sys.argv[2:])
