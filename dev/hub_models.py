"""Has `transformers` write the tiny models of tests/stored/hub, and what it computes with them.

Run it with a Python that has torch and transformers: python dev/hub_models.py
"""

import json
import pathlib

import torch
import transformers

FOLDER = pathlib.Path(__file__).parents[1] / 'tests/stored/hub'
SIZES = {
  'vocab_size': 288,
  'hidden_size': 16,
  'intermediate_size': 24,
  'num_hidden_layers': 2,
  'num_attention_heads': 4,
  'num_key_value_heads': 2,
  'head_dim': 8,
  'max_position_embeddings': 256,
  'initializer_range': 0.4,
  'bos_token_id': 1,
  'eos_token_id': 2,
}
MODELS = {
  'llama': transformers.LlamaConfig(**SIZES, tie_word_embeddings=True, rms_norm_eps=1e-2),
  'mistral': transformers.MistralConfig(**SIZES, sliding_window=4),
  'qwen2': transformers.Qwen2Config(
    **SIZES, use_sliding_window=True, sliding_window=3, max_window_layers=1
  ),
  'biased': transformers.LlamaConfig(
    **SIZES, attention_bias=True, mlp_bias=True, hidden_act='gelu', tie_word_embeddings=True
  ),
}
# Changes to the config of 'llama', in the form that earlier versions wrote.
_SHORT = {'original_max_position_embeddings': 64, 'factor': 4.0}
SCALINGS = {
  'linear': {'type': 'linear', 'factor': 3.0},
  'dynamic': {'type': 'dynamic', 'factor': 2.0},
  'llama3': {'rope_type': 'llama3', 'low_freq_factor': 1.0, 'high_freq_factor': 4.0, **_SHORT},
  'yarn': {'type': 'yarn', **_SHORT},
  'yarn_tuned': {
    'type': 'yarn',
    'beta_fast': 8,
    'truncate': False,
    'mscale': 2.0,
    'mscale_all_dim': 0.5,
    **_SHORT,
  },
}
PROMPTS = [[5, 70, 200, 9, 9, 33, 120, 64, 17], [88], [40, 41, 250, 7]]


def Results(model: transformers.PreTrainedModel) -> dict[str, object]:
  def Continued(**options: object) -> list[list[int]]:
    return [
      model.generate(torch.tensor([x]), do_sample=False, max_new_tokens=8, **options)[0].tolist()
      for x in PROMPTS
    ]

  ids = torch.tensor(PROMPTS[:1])
  out = model.eval()(ids, labels=ids)
  return {
    'logits': [[round(x, 5) for x in row] for row in out.logits[0, :, :6].tolist()],
    'loss': out.loss.item(),
    'greedy': Continued(),
    'penalized': Continued(repetition_penalty=1.8),
  }


def Main() -> None:
  torch.manual_seed(0)
  cases, load = {}, transformers.AutoModelForCausalLM.from_pretrained
  for name, config in MODELS.items():
    model = transformers.AutoModelForCausalLM.from_config(config)
    for weight in model.parameters():
      weight.data += 0.2 * torch.randn_like(weight)  # Norms and biases start from constants.
    model.to(torch.bfloat16).save_pretrained(FOLDER / name)
    (FOLDER / name / 'generation_config.json').unlink()
    cases[name] = {'model': name, 'changes': {}, **Results(load(FOLDER / name, dtype='float32'))}
  for name, scaling in SCALINGS.items():
    changes = {'rope_parameters': None, 'rope_theta': 500.0, 'rope_scaling': scaling}
    stored = json.loads((FOLDER / 'llama/config.json').read_text())
    config = transformers.LlamaConfig(**json.loads(json.dumps({**stored, **changes})))
    model = load(FOLDER / 'llama', config=config, dtype='float32')
    cases[name] = {'model': 'llama', 'changes': changes, **Results(model)}
  results = {'transformers': transformers.__version__, 'prompts': PROMPTS, 'cases': cases}
  (FOLDER / 'results.json').write_text(json.dumps(results) + '\n')


if __name__ == '__main__':
  Main()
