"""Llama (Touvron et al., 2023), Mistral and Qwen2 from pretrained weights."""

from collections.abc import Mapping
import logging
from typing import Any

from typing_extensions import Self

from ciklo.core.config import hyperparams
from ciklo.core.layers.attention import rotary
from ciklo.core.task import base_model
from ciklo.core.text import hub_files
from ciklo.core.text import hub_weights
from ciklo.tasks.lm import from_hub
from ciklo.tasks.lm import llama_config

log = logging.getLogger('ciklo')


class Llama(from_hub.Pretrained):
  """The sizes are params, which are filled in from the model's `config.json`."""

  WEIGHTS_PREFIX = 'model.'

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.softmax.softmax.use_bias = p.body.learned_positions = False
    attention, dense = p.body.layer_tpl.tr_atten_tpl, p.body.layer_tpl.tr_fflayer_tpl
    attention.atten_tpl.Set(use_bias=False, rope_tpl=rotary.RotaryPositionalEmbeddingLayer.Params())
    dense.Set(activation='SILU', gated=True).fflayer_tpl.has_bias = False
    for block in (attention, dense):
      block.ln_tpl.Set(center=False, bias=False, direct_scale=True)
    p.inference_prepends_sos = None
    p.search.Set(method='greedy', max_length=0, max_new_tokens=64)
    return p

  @classmethod
  def PretrainedFields(
    cls, params: hyperparams.Params, config: Mapping[str, Any]
  ) -> dict[str, Any]:
    """Returns the values that a `config.json` calls for, by their paths."""
    return llama_config.Fields(params.pretrained, config)

  def PretrainedValues(self) -> dict[Any, Any]:
    p = self.params
    if not p.pretrained:
      return {}
    config = hub_files.ReadConfig(p.pretrained, {})
    hub_files.CheckFields(self, config)
    field = 'body.layer_tpl.tr_atten_tpl.atten_dropout_prob'
    if (chance := config.get('attention_dropout')) and not p.Get(field):
      log.warning(
        f'{p.pretrained} has attention_dropout {chance!r}, but this run trains without. To follow '
        f"the model, override 'task.{field} : {chance!r}'."
      )
    weights = hub_weights.Weights(p.pretrained, self.WEIGHTS_PREFIX)
    self.DealWeights(weights)
    weights.CheckAllTaken(unless=r'rotary_emb\.inv_freq$')
    return weights.values

  def DealWeights(self, weights: hub_weights.Dealer) -> None:
    """Says which stored array holds which variables."""
    own = self.vars
    if self.params.softmax.tied:
      weights.CheckTied('lm_head.weight', 'embed_tokens.weight')
      weights.Take('embed_tokens.weight', own.softmax.softmax.weight_0)
    else:
      weights.Take('embed_tokens.weight', own.softmax.emb.wm)
      weights.Take('lm_head.weight', own.softmax.softmax.weight_0)
    weights.TakeLayers('norm', own.body.stack.final_ln)
    for i, layer in enumerate(self.body.stack.BlockVars()):
      attention, dense = layer.self_atten.atten, layer.fflayer.fflayer
      weights.TakeLayers(f'layers.{i}.input_layernorm', layer.self_atten.layer_norm)
      weights.TakeLayers(f'layers.{i}.post_attention_layernorm', layer.fflayer.layer_norm)
      weights.TakeLayers(f'layers.{i}.self_attn.o_proj', attention.post)
      for name, part in {
        'self_attn.q': attention.query,
        'self_attn.k': attention.key,
        'self_attn.v': attention.value,
        'mlp.gate': dense.gate_0,
        'mlp.up': dense.fc[0],
        'mlp.down': dense.fc[1],
      }.items():
        weights.TakeLayers(f'layers.{i}.{name}_proj', part, transposed=True)

  def Inference(self) -> base_model.Subgraphs:
    """Has only `default`, which gives the `finish_reason` too."""
    found = super().Inference()
    return {'default': found.get('with_finish_reason', found['default'])}

  def _Longest(self) -> int | None:
    return self.params.body.max_positions or None
