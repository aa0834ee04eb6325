"""The params of GShard's models, so that experiments which name them can be read and listed."""

from typing import Any

import tensorflow as tf
from typing_extensions import Self

from ciklo.core.base import errors
from ciklo.core.config import carried
from ciklo.core.config import hyperparams
from ciklo.core.ported import unbuilt
from ciklo.core.ported.builders import base
from ciklo.core.ported.layers import labels
from ciklo.core.task import base_model

WAY_OUT = (
  'Use the Transformer or the BERT of `ciklo.tasks.lm`, which a mesh cuts and which can have '
  'experts; see docs/sharding.md. They are other models, with other variables.'
)


def _All(default: Any, *lines: str) -> dict[str, Any]:
  return dict.fromkeys(' '.join(lines).split(), default)


class MoEBuilder(base.Base):
  """Stands for the builder of Transformers with experts, and cannot be instantiated."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    carried.Refused(
      p,
      WAY_OUT,
      **_All(
        None,
        'attention_extra_logit attention_key_value_dim attention_logits_dtype',
        'attention_num_memory_heads c_dim capacity_factor e_dim ff_dim gating_logits_dtype',
        'mask_dtype model_dim_reshape_segments moe_hidden_dim noise_shape_broadcast_dims',
        'num_groups relative_attention_type',
      ),
      **_All(
        False,
        'attention_combine_dims conv_vars_reshape decoder_bidirectional_relative_attention',
        'decoder_skip_causal_mask inflate_universal_relative_bias_to_match_batch_dimension',
        'ln_no_scale mdha_rope relative_attention_use_universal_1d_position skip_output_dropout',
        'use_fused_depthwise_conv_autoregressive use_rotary_position_emb',
      ),
      attention_combine_qkv=True,
      attention_dropout_prob=0.0,
      attention_num_heads=1,
      dropout_rate=0.0,
      dtype=tf.float32,
      final_norm_type='ln',
      gating_func='top_2',
      label_smoothing=0.1,
      layer_norm_epsilon=1e-06,
      legacy_mtf_behavior=True,
      model_dim=1024,
      moe_activation='RELU',
      moe_dropout_rate=0.0,
      num_devices=1,
      relative_attention_max_distance=128,
      relative_attention_num_buckets=32,
      rope_emb_max_timescale=10000.0,
      second_expert_policy='all',
      second_expert_threshold=0.0,
      use_xla_dynamic_update_slice=True,
    )
    return p

  @classmethod
  def SetFPropDtype(cls, p: hyperparams.Params, fprop_dtype: tf.DType) -> hyperparams.Params:
    """Sets the type to compute in, keeps the attention's logits wide, and returns `p`."""
    wide = {'attention_logits_dtype': tf.float32} if fprop_dtype == tf.bfloat16 else {}
    return p.Set(fprop_dtype=fprop_dtype, **wide)

  def __init__(self, params: hyperparams.Params) -> None:
    raise errors.UserError(f'Ciklo does not implement {type(self).__name__}. {WAY_OUT}')


class DenseBuilder(MoEBuilder):
  """The same for a mesh of two dimensions."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    carried.Refused(
      p,
      WAY_OUT,
      **_All(
        None,
        'device_mesh_shape emb_w_split kv_mhd_w_split one_hot_ids_split',
      ),
      **_All(
        False,
        'experimental_fix_split_dims_mapping ff_use_bias scale_input_embedding_by_dim',
        'softplus_scale_q',
      ),
      atten_logit_cap=0.0,
      blh_split=[0, -1, 1],
      blm_split=[0, -1, -1],
      eah_split=[0, -1, -1],
      eam_split=[0, -1, -1],
      egcm_split=[0, -1, -1, -1],
      ehm_split=[0, -1, -1],
      emb_out_split=[0, -1, -1],
      emh_split=[0, -1, -1],
      gec_split=[0, -1, -1],
      gecm_split=[0, -1, -1, -1],
      gecs_split=[0, -1, -1, -1],
      gsec_split=[0, -1, -1, -1],
      hm_wo_split=[1, 0],
      logits_split=[0, -1, -1],
      mh_wi_split=[0, 1],
      mhd_w_split=[0, 1, -1],
      qkv_split=[0, -1, 1, -1],
    )
    return p


class MoEHashBuilder(DenseBuilder):
  """The same with experts that are chosen by an id."""


class _Task(unbuilt.Unbuilt, base_model.BaseTask):
  """What both tasks have."""

  WAY_OUT = WAY_OUT

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    carried.Refused(
      p,
      WAY_OUT,
      **_All(
        None,
        'batch_size builder gated_ffn_activation logits_abs_max num_spmd_pipeline_microbatches',
        'num_transformer_layers sequence_length vocab_size',
      ),
      activation='relu',
      aux_loss_coef=0.01,
      label_smoothing=0.1,
      loss_denominator=0,
      max_length=512,
      moe=False,
      moe_gated_gelu=False,
      num_spmd_pipeline_stages=1,
      positional_embedding=True,
      use_repeat_layer=False,
      z_loss=0.0001,
    )
    return p


class UniTransformer(_Task):
  """Stands for GShard's language model, and cannot be built."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    carried.Refused(
      p,
      WAY_OUT,
      **_All(
        False,
        'debug gated_gelu is_quantize multi_dconv_head_att parallel_ffn',
        'sinusoid_positional_embedding softmax_bias use_per_layer_vars_for_recurrent',
      ),
      **_All(
        True,
        'enable_tpu_summary has_embedding_layer has_final_layer scale_decoder_outputs',
        'use_log_softmax_normalization use_tgt_labels_size_as_loss_denominator',
      ),
      conv_kernel_size=None,
      decoder_beam_size=4,
      decoder_bos_id=0,
      decoder_eos_id=1,
      decoder_max_steps=64,
      hidden_dim_reshape_segments=4,
      norm_policy='pre',
      norm_type='ln',
      pos_emb_max_timescale=10000.0,
      softmax_logit_cap=0.0,
      start_layer_id=0,
      sub_layer_types=None,
    )
    return p


class BertTransformer(_Task):
  """Stands for GShard's masked language model, and cannot be built."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    carried.Refused(
      p,
      WAY_OUT,
      mask_token_id=0,
      mlm_loss_weight=1.0,
    )
    p.Define('masked_lm', labels.MaskedLmDataAugmenter.Params(), 'What would hide tokens.')
    return p
