"""GPT-2 (Radford et al., 2019) from pretrained weights."""

from typing import Any

from typing_extensions import Self

from ciklo.core import hyperparams
from ciklo.core.config import validation
from ciklo.core.text import hub
from ciklo.tasks.lm import language_model

# What `config.json` has to say, if anything, for these layers to compute the same.
_FIXED = {
  'model_type': 'gpt2',
  'activation_function': 'gelu_new',
  'scale_attn_weights': True,
  'scale_attn_by_inverse_layer_idx': False,
  'tie_word_embeddings': True,
}


class Gpt2(language_model.LanguageModel):
  """The sizes are params, so that preflight needs no download. They are checked on loading."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('pretrained', '', 'A folder, or a name on the hub, with the weights and tokenizer.')
    p.softmax.softmax.use_bias = p.inference_prepends_sos = False
    layer = p.body.layer_tpl
    layer.tr_fflayer_tpl.activation = 'GELU_APPROXIMATE'
    for block in (layer.tr_atten_tpl, layer.tr_fflayer_tpl):
      block.ln_tpl.Set(epsilon=1e-5, direct_scale=True)
    return p

  @classmethod
  def ConfigureInput(cls, params: hyperparams.Params, input_params: hyperparams.Params) -> None:
    if 'pretrained' in input_params.tokenizer:
      check = validation.Validator(input_params, 'input')
      input_params.tokenizer = check.Filled('tokenizer', pretrained=params.pretrained)

  def PretrainedValues(self) -> dict[Any, Any]:
    model = self.params.pretrained
    self._CheckConfig(hub.ReadConfig(model, _FIXED))
    own, weights = self.vars, hub.Weights(model, 'transformer.')
    weights.Take('wte.weight', own.softmax.softmax.weight_0)
    weights.Take('wpe.weight', own.body.position.wm)
    weights.TakeLayers('ln_f', own.body.stack.final_ln)
    for i, layer in enumerate(own.body.stack.x_layers):
      attention, dense = layer.self_atten.atten, layer.fflayer.fflayer.fc
      weights.TakeLayers(f'h.{i}.ln_1', layer.self_atten.layer_norm)
      weights.TakeLayers(f'h.{i}.attn.c_attn', attention.query, attention.key, attention.value)
      weights.TakeLayers(f'h.{i}.attn.c_proj', attention.post, transposed=True)
      weights.TakeLayers(f'h.{i}.ln_2', layer.fflayer.layer_norm)
      weights.TakeLayers(f'h.{i}.mlp.c_fc', dense[0])
      weights.TakeLayers(f'h.{i}.mlp.c_proj', dense[1])
    return weights.values

  def _CheckConfig(self, config: dict[str, Any]) -> None:
    p = self.params
    fields = {
      'body.model_dim': config.get('n_embd', 768),
      'body.hidden_dim': config.get('n_inner') or 4 * config.get('n_embd', 768),
      'body.num_heads': config.get('n_head', 12),
      'body.num_layers': config.get('n_layer', 12),
      'body.max_positions': config.get('n_positions', 1024),
      'body.layer_tpl.tr_atten_tpl.ln_tpl.epsilon': config.get('layer_norm_epsilon', 1e-5),
      'body.layer_tpl.tr_fflayer_tpl.ln_tpl.epsilon': config.get('layer_norm_epsilon', 1e-5),
      'input.tokenizer.vocab_size': config.get('vocab_size', 50257),
      'input.tokenizer.target_sos_id': config.get('bos_token_id', 50256),
      'input.tokenizer.target_eos_id': config.get('eos_token_id', 50256),
    }
    named = {k if k.startswith('input.') else f'task.{k}': (p.Get(k), x) for k, x in fields.items()}
    hub.CheckSizes(p.pretrained, named)
