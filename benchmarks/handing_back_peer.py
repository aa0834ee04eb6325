"""The side of `transformers` and `peft` in `handing_back.py`. It runs without Ciklo.

handing_back_peer.py write FOLDER      a tiny random model of each family, in FOLDER/<family>
handing_back_peer.py run TEXT EXPORT...  each export's ids and outputs, in EXPORT.npz
"""

import pathlib
import sys
import warnings

import numpy as np
import peft
import tokenizers
import torch
import transformers

_SIZES = {
  'vocab_size': 300,
  'hidden_size': 16,
  'num_attention_heads': 4,
  'num_hidden_layers': 2,
  'max_position_embeddings': 128,
}
_ENDS = {'bos_token_id': 0, 'eos_token_id': 0}
_LLAMA = {**_ENDS, 'intermediate_size': 24, 'num_key_value_heads': 2}
_FAMILIES = {
  'gpt2': _ENDS,
  'llama': {**_LLAMA, 'tie_word_embeddings': True},
  'mistral': {**_LLAMA, 'sliding_window': 4},
  'qwen2': _LLAMA,
  'bert': {'intermediate_size': 24},
}


def _Write(folder: str) -> None:
  torch.manual_seed(0)
  for family, fields in _FAMILIES.items():
    config, out = (
      transformers.AutoConfig.for_model(family, **_SIZES, **fields),
      f'{folder}/{family}',
    )
    auto = transformers.AutoModel if family == 'bert' else transformers.AutoModelForCausalLM
    model = auto.from_config(config)
    for weight in model.parameters():
      weight.add_(0.3 * torch.randn_like(weight))
    model.to(torch.bfloat16 if family == 'mistral' else torch.float32).save_pretrained(out)
    if family == 'bert':
      special = ['[PAD]', *(f'[unused{i}]' for i in range(99)), '[UNK]', '[CLS]', '[SEP]', '[MASK]']
      letters = [x + chr(c) for x in ('', '##') for c in range(97, 123)]
      pathlib.Path(out, 'vocab.txt').write_text('\n'.join(special + letters) + '\n')
    else:
      own, end = tokenizers.ByteLevelBPETokenizer(), '<|endoftext|>'
      own.train_from_iterator([__doc__], 300, show_progress=False, special_tokens=[end])
      wrapped = transformers.PreTrainedTokenizerFast(
        tokenizer_object=own._tokenizer, bos_token=end, eos_token=end
      )
      wrapped.save_pretrained(out)


def _Run(text: str, *exports: str) -> None:
  warnings.filterwarnings('error', '.*(missing adapter keys|fan_in_fan_out).*')
  for path in exports:
    has_adapters = pathlib.Path(path, 'adapter_config.json').exists()
    base = peft.PeftConfig.from_pretrained(path).base_model_name_or_path if has_adapters else path
    is_bert = transformers.AutoConfig.from_pretrained(base).model_type == 'bert'
    auto = transformers.AutoModel if is_bert else transformers.AutoModelForCausalLM
    more = {'add_pooling_layer': False} if is_bert else {}
    if not has_adapters:
      model, report = auto.from_pretrained(path, dtype='auto', output_loading_info=True, **more)
      assert not any(report.values()), (path, report)
    elif is_bert:
      model = peft.PeftModel.from_pretrained(auto.from_pretrained(base, **more), path)
    else:
      model = peft.AutoPeftModelForCausalLM.from_pretrained(path, dtype=torch.float32)
    ids = transformers.AutoTokenizer.from_pretrained(path)(text, add_special_tokens=False).input_ids
    np.savez(f'{path}.npz', ids=ids, outputs=model.eval()(torch.tensor([ids]))[0].float().numpy())


if __name__ == '__main__':
  with torch.no_grad():
    {'write': _Write, 'run': _Run}[sys.argv[1]](*sys.argv[2:])
