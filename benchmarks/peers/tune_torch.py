"""Fine-tunes a model with `transformers`, whole or with `peft`'s adapters, until it is stopped."""

import argparse
import itertools

import common
import peft
import torch
import transformers


def Main() -> None:
  parser = argparse.ArgumentParser(description=__doc__)
  parser.add_argument('model')
  parser.add_argument('--logdir', help='unused')
  for name in ('batch', 'length', 'rank'):
    parser.add_argument(f'--{name}', type=int, required=True)
  args = parser.parse_args()
  model = transformers.AutoModelForCausalLM.from_pretrained(args.model, dtype=torch.float32)
  if args.rank:
    config = peft.LoraConfig(r=args.rank, lora_alpha=args.rank, target_modules='all-linear')
    model = peft.get_peft_model(model, config)
  weights = [w for w in model.train().parameters() if w.requires_grad]
  # As its `Trainer` does by default: the fused AdamW, after clipping.
  optimizer = torch.optim.AdamW(weights, 1e-4, weight_decay=0, fused=True)
  log = common.Log(sum(w.numel() for w in weights), transformers.__version__)
  for step in itertools.count(1):
    ids = torch.randint(model.config.vocab_size, [args.batch, args.length])
    loss = model(ids, labels=ids, use_cache=False).loss
    loss.backward()
    torch.nn.utils.clip_grad_norm_(weights, 1.0)
    optimizer.step()
    optimizer.zero_grad()
    log.Step(step, loss.detach())


if __name__ == '__main__':
  Main()
