"""Decodes with `transformers`: `decode_torch.py gpt2|translation BATCH`.

It reads a length from each line, and answers with the seconds that an output of that length took.
"""

import sys
import time

import torch
import transformers


def Main():
  task, batch = sys.argv[1], int(sys.argv[2])
  if task == 'gpt2':
    model = transformers.AutoModelForCausalLM.from_pretrained('distilbert/distilgpt2')
    ids, beams = torch.arange(464, 464 + batch)[:, None], 1
  else:
    sizes = {'layers': 3, 'attention_heads': 4, 'ffn_dim': 512}
    config = transformers.MarianConfig(
      vocab_size=5000,
      d_model=256,
      activation_function='relu',
      pad_token_id=4,
      decoder_start_token_id=1,
      **{f'{side}_{name}': x for side in ('encoder', 'decoder') for name, x in sizes.items()},
    )
    model = transformers.MarianMTModel(config)
    ids, beams = torch.randint(5, 5000, [batch, 16]), 4
  model.eval()
  for length in map(int, sys.stdin):
    start = time.monotonic()
    with torch.inference_mode():
      out = model.generate(
        ids,
        attention_mask=torch.ones_like(ids),
        do_sample=False,
        num_beams=beams,
        min_new_tokens=length,
        max_new_tokens=length,
      )
    assert out.shape == (batch, length + 1), out.shape
    print(time.monotonic() - start, flush=True)


if __name__ == '__main__':
  Main()
