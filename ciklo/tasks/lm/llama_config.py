"""What the `config.json` of a Llama, Mistral or Qwen2 model means for the params of `Llama`."""

from collections.abc import Mapping
import functools
import json
import math
from typing import Any, NoReturn

from ciklo.core.base import errors
from ciklo.core.config import hyperparams
from ciklo.core.layers.attention import rotary
from ciklo.core.text import hub_files

_COMMON = {
  'hidden_size': 4096,
  'num_hidden_layers': 32,
  'num_attention_heads': 32,
  'vocab_size': 32000,
  'bos_token_id': 1,
  'eos_token_id': 2,
  'hidden_act': 'silu',
  'rms_norm_eps': 1e-6,
  'rope_theta': 10_000.0,
}
# What a key that is left out stands for.
_DEFAULTS: dict[str, dict[str, Any]] = {
  'llama': {'intermediate_size': 11008, 'max_position_embeddings': 2048},
  'mistral': {
    'intermediate_size': 14336,
    'max_position_embeddings': 131072,
    'num_key_value_heads': 8,
    'sliding_window': 4096,
  },
  'qwen2': {
    'intermediate_size': 22016,
    'max_position_embeddings': 32768,
    'num_key_value_heads': 32,
    'sliding_window': 4096,
    'max_window_layers': 28,
    'vocab_size': 151936,
    'bos_token_id': None,
    'eos_token_id': None,
  },
}
_ACTIVATIONS = {
  'silu': 'SILU',
  'swish': 'SILU',
  'relu': 'RELU',
  'relu2': 'SQUARED_RELU',
  'gelu': 'GELU',
  'gelu_new': 'GELU_APPROXIMATE',
  'gelu_pytorch_tanh': 'GELU_APPROXIMATE',
}
# The keys of each kind of rotary positions, with the fields that they set.
_ROPES: dict[str, dict[str, str | None]] = {
  'default': {},
  'dynamic': {'factor': None},  # It acts past max_position_embeddings, where no text goes here.
  'linear': {'factor': 'factor'},
  'llama3': {'factor': 'factor', 'low_freq_factor': 'slow_turns', 'high_freq_factor': 'fast_turns'},
  'yarn': {
    'factor': 'factor',
    'beta_slow': 'slow_turns',
    'beta_fast': 'fast_turns',
    'attention_factor': 'magnitude',
    **dict.fromkeys(['mscale', 'mscale_all_dim', 'truncate', 'finetuned']),
  },
}
_ORIGINAL = 'original_max_position_embeddings'
_ATTENTION, _DENSE = 'body.layer_tpl.tr_atten_tpl', 'body.layer_tpl.tr_fflayer_tpl'


def Fields(model: str, given: Mapping[str, Any]) -> dict[str, Any]:
  """Returns the values that a config calls for, by their paths. Refuses what is not implemented."""
  kind = _Choice(model, given, 'model_type', list(_DEFAULTS))
  config = {**_COMMON, **_DEFAULTS[kind], **given}
  hub_files.CheckConfig(model, config, {'is_causal': True, 'partial_rotary_factor': 1})
  architecture = f'{kind.capitalize()}ForCausalLM'
  _Choice(model, config, 'architectures', [[architecture], None])
  size = functools.partial(hub_files.Size, model, config)
  heads, epsilon = size('num_attention_heads'), _Number(model, config, 'rms_norm_eps')
  biases = [kind == 'llama' and bool(config.get(x)) for x in ('attention_bias', 'mlp_bias')]
  window, full = _Windows(model, kind, config)
  rope = _Rope(model, config)
  ends = config['eos_token_id']
  end = ends[0] if isinstance(ends, list) and ends else ends
  start = end if config['bos_token_id'] is None else config['bos_token_id']
  for key, value in (('eos_token_id', end), ('bos_token_id', start)):
    if type(value) is not int or not 0 <= value < size('vocab_size'):
      _Refuse(model, config, key, 'an id below vocab_size')
  return {
    'body.model_dim': size('hidden_size'),
    'body.hidden_dim': size('intermediate_size'),
    'body.num_heads': heads,
    'body.num_layers': size('num_hidden_layers'),
    'body.max_positions': size('max_position_embeddings'),
    'body.full_attention_layers': full,
    **({'body.stacked': False} if full else {}),  # Its layers differ.
    f'{_ATTENTION}.ln_tpl.epsilon': epsilon,
    f'{_ATTENTION}.atten_tpl.num_kv_heads': size('num_key_value_heads', heads),
    f'{_ATTENTION}.atten_tpl.dim_per_head': size('head_dim', size('hidden_size') // heads),
    f'{_ATTENTION}.atten_tpl.use_bias': biases[0] or kind == 'qwen2',
    f'{_ATTENTION}.atten_tpl.use_output_bias': biases[0],
    f'{_ATTENTION}.atten_tpl.sliding_window': window,
    **{f'{_ATTENTION}.atten_tpl.rope_tpl.{field}': x for field, x in rope.items()},
    f'{_DENSE}.ln_tpl.epsilon': epsilon,
    f'{_DENSE}.activation': _ACTIVATIONS[_Choice(model, config, 'hidden_act', list(_ACTIVATIONS))],
    f'{_DENSE}.fflayer_tpl.has_bias': biases[1],
    'softmax.tied': bool(config.get('tie_word_embeddings')),
    'input.tokenizer.vocab_size': size('vocab_size'),
    'input.tokenizer.target_sos_id': start,
    'input.tokenizer.target_eos_id': end,
  }


def Apply(params: hyperparams.Params, config: Mapping[str, Any]) -> hyperparams.Params:
  """Gives a task's params the sizes of a config, and returns them."""
  fields = Fields(params.pretrained, config)
  return params.Set(**{k: x for k, x in fields.items() if not k.startswith('input.')})


def _Windows(model: str, kind: str, config: Mapping[str, Any]) -> tuple[int | None, Any]:
  """Returns the sliding window, and the layers that have none in spite of it."""
  count = hub_files.Size(model, config, 'num_hidden_layers')
  used = kind == 'mistral' or (kind == 'qwen2' and config.get('use_sliding_window'))
  window = None
  if used and config['sliding_window'] is not None:
    window = hub_files.Size(model, config, 'sliding_window')
  if kind != 'qwen2':
    _Choice(model, config, 'layer_types', [None])
    return window, None
  known = ['full_attention'] + ['sliding_attention'] * bool(window)
  if (types := config.get('layer_types')) is None:
    first = config['max_window_layers']
    if type(first) is not int:
      _Refuse(model, config, 'max_window_layers', 'a whole number')
    full = [i for i in range(count) if i < first or not window]
  elif isinstance(types, list) and len(types) == count and all(x in known for x in types):
    full = [i for i, x in enumerate(types) if x == known[0]]
  else:
    _Refuse(model, config, 'layer_types', f'a list of {count} of {" or ".join(known)}')
  return (None, None) if len(full) == count else (window, full or None)


def _Rope(model: str, config: Mapping[str, Any]) -> dict[str, Any]:
  """Returns the fields of the rotary layer."""
  key = 'rope_scaling' if config.get('rope_scaling') else 'rope_parameters'
  if not isinstance(own := config.get(key) or {}, dict):
    _Refuse(model, config, key, 'an object')
  own = {'rope_theta': config['rope_theta'], 'rope_type': own.get('type', 'default'), **own}
  kind = _Choice(model, own, 'rope_type', list(_ROPES))
  _Choice(model, own, 'partial_rotary_factor', [None, 1])
  known = {*_ROPES[kind], 'type', 'rope_type', 'rope_theta', 'partial_rotary_factor', _ORIGINAL}
  for name in sorted(own.keys() - known):
    _Refuse(model, own, name, f'nothing of that name in {key} of the type {kind}')
  defaults = rotary.RotaryPositionalEmbeddingLayer.Params()
  names = 'factor', 'original_length', 'slow_turns', 'fast_turns', 'truncate', 'magnitude'
  fields = {name: defaults.Get(name) for name in names}
  fields['max_timescale'] = _Number(model, own, 'rope_theta')
  fields['scaling'] = None if kind in ('default', 'dynamic') else kind
  if kind in ('llama3', 'yarn'):
    longest = hub_files.Size(model, config, 'max_position_embeddings')
    fields['original_length'] = hub_files.Size(model, {**own, **config}, _ORIGINAL, longest)
  if kind == 'yarn':
    own['factor'] = own.get('factor') or longest / fields['original_length']
    stretch = 0.1 * math.log(max(_Number(model, own, 'factor'), 1))
    fields.update(magnitude=1 + stretch, truncate=bool(own.get('truncate', True)))
    if own.get('mscale') and own.get('mscale_all_dim'):
      above, below = (1 + stretch * _Number(model, own, x) for x in ('mscale', 'mscale_all_dim'))
      fields['magnitude'] = above / below
  for name, field in _ROPES[kind].items():
    if field and (kind != 'yarn' or own.get(name) is not None):
      fields[field] = _Number(model, own, name)
  return fields


def _Number(model: str, config: Mapping[str, Any], key: str) -> float:
  value: Any = config.get(key)
  if type(value) not in (int, float) or not 0 < value < 1e30:
    _Refuse(model, config, key, 'a number above 0')
  return float(value)


def _Choice(model: str, config: Mapping[str, Any], key: str, choices: list[Any]) -> Any:
  if config.get(key) not in choices:
    _Refuse(model, config, key, ' or '.join(map(json.dumps, choices)))
  return config.get(key)


def _Refuse(model: str, config: Mapping[str, Any], key: str, wanted: str) -> NoReturn:
  value = errors.Excerpt(json.dumps(config.get(key)))
  raise errors.UserError(f'{model}/{hub_files.CONFIG} has {key} {value}; this task needs {wanted}.')
