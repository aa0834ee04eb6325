"""GPT-2 (Radford et al., 2019) from pretrained weights."""

from collections.abc import Mapping
import functools
from typing import Any

from typing_extensions import Self

from ciklo.core.config import hyperparams
from ciklo.core.config import validation
from ciklo.core.text import hub_files
from ciklo.core.text import hub_weights
from ciklo.tasks.lm import from_hub

# What `config.json` has to say, if anything, for these layers to compute the same.
_FIXED = {
  'model_type': 'gpt2',
  'activation_function': 'gelu_new',
  'scale_attn_weights': True,
  'scale_attn_by_inverse_layer_idx': False,
  'tie_word_embeddings': True,
  'is_causal': True,
}
# A key may also go by another name, which then holds.
_ALIASES = {
  'hidden_size': 'n_embd',
  'max_position_embeddings': 'n_positions',
  'num_attention_heads': 'n_head',
  'num_hidden_layers': 'n_layer',
}


class Gpt2(from_hub.Pretrained):
  """The sizes are params, which are filled in from the model's `config.json`."""

  WEIGHTS_PREFIX = 'transformer.'
  # What an export's `config.json` says, whatever the first one did.
  HUB_CONFIG: Mapping[str, Any] = {'model_type': 'gpt2', 'architectures': ['GPT2LMHeadModel']}

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('atten_dropout_prob', None, "Chance of dropout on attention, if not the body's.")
    p.softmax.softmax.use_bias = p.inference_prepends_sos = False
    layer = p.body.layer_tpl
    layer.tr_fflayer_tpl.activation = 'GELU_APPROXIMATE'
    for block in (layer.tr_atten_tpl, layer.tr_fflayer_tpl):
      block.ln_tpl.Set(epsilon=1e-5, direct_scale=True)
    return p

  @classmethod
  def PretrainedFields(
    cls, params: hyperparams.Params, config: Mapping[str, Any]
  ) -> dict[str, Any]:
    """Returns the values that a `config.json` calls for, by their paths."""
    model = params.pretrained
    hub_files.CheckConfig(model, config, _FIXED)
    config = {**config, **{key: config[x] for x, key in _ALIASES.items() if x in config}}
    size = functools.partial(hub_files.Size, model, config)
    fields = {
      'body.model_dim': size('n_embd', 768),
      'body.hidden_dim': size('n_inner', 4 * size('n_embd', 768)),
      'body.num_heads': size('n_head', 12),
      'body.num_layers': size('n_layer', 12),
      'body.max_positions': size('n_positions', 1024),
      'body.layer_tpl.tr_atten_tpl.ln_tpl.epsilon': config.get('layer_norm_epsilon', 1e-5),
      'body.layer_tpl.tr_fflayer_tpl.ln_tpl.epsilon': config.get('layer_norm_epsilon', 1e-5),
      'input.tokenizer.vocab_size': size('vocab_size', 50257),
      'input.tokenizer.target_sos_id': config.get('bos_token_id', 50256),
      'input.tokenizer.target_eos_id': config.get('eos_token_id', 50256),
    }
    path = hub_files.Find(model, hub_files.TOKENIZER_CONFIG)
    if path and hub_files.ReadJson(path).get('add_bos_token'):
      fields['inference_prepends_sos'] = True
    return fields

  def __init__(self, params: hyperparams.Params) -> None:
    p, check = params.Copy(), validation.Validator(params, 'task')
    block = p.body.layer_tpl.tr_atten_tpl
    chance = check.Number('atten_dropout_prob', 0, 1, '[)', optional=True)
    if chance is None:
      chance = block.atten_dropout_prob or p.body.dropout_prob
    block.atten_dropout_prob = chance
    super().__init__(p)

  def PretrainedValues(self) -> dict[Any, Any]:
    config = hub_files.ReadConfig(self.params.pretrained, {})
    hub_files.CheckFields(self, config)
    self._CheckDropout(config)
    weights = hub_weights.Weights(self.params.pretrained, self.WEIGHTS_PREFIX)
    self.DealWeights(weights)
    return weights.values

  def DealWeights(self, weights: hub_weights.Dealer) -> None:
    """Says which stored array holds which variables."""
    own = self.vars
    weights.CheckTied('lm_head.weight', 'wte.weight')
    weights.Take('wte.weight', own.softmax.softmax.weight_0)
    weights.Take('wpe.weight', own.body.position.wm)
    weights.TakeLayers('ln_f', own.body.stack.final_ln)
    for i, layer in enumerate(self.body.stack.BlockVars()):
      attention, dense = layer.self_atten.atten, layer.fflayer.fflayer.fc
      weights.TakeLayers(f'h.{i}.ln_1', layer.self_atten.layer_norm)
      weights.TakeLayers(f'h.{i}.attn.c_attn', attention.query, attention.key, attention.value)
      weights.TakeLayers(f'h.{i}.attn.c_proj', attention.post, transposed=True)
      weights.TakeLayers(f'h.{i}.ln_2', layer.fflayer.layer_norm)
      weights.TakeLayers(f'h.{i}.mlp.c_fc', dense[0])
      weights.TakeLayers(f'h.{i}.mlp.c_proj', dense[1])

  def _CheckDropout(self, config: dict[str, Any]) -> None:
    body, block = self.params.body, self.params.body.layer_tpl.tr_atten_tpl
    residual = [
      f'task.body.layer_tpl.tr_{x}_tpl.residual_dropout_prob' for x in ('atten', 'fflayer')
    ]
    if config.get('resid_pdrop') in (0, config.get('embd_pdrop')):  # The blocks follow the body.
      residual = ['task.body.dropout_prob']
    chances = {
      'embd_pdrop': (['task.body.dropout_prob'], body.dropout_prob),
      'resid_pdrop': (residual, block.residual_dropout_prob or body.dropout_prob),
      'attn_pdrop': (['task.atten_dropout_prob'], block.atten_dropout_prob),
    }
    hub_files.CheckDropout(self.params.pretrained, config, chances)
