"""Lingvo's ways to spread a Conformer over a `device_mesh`."""

from typing import Any

from ciklo.core.base import errors
from ciklo.core.config import hyperparams
from ciklo.core.ported.sharded import models


def GShardMoELayerParams(
  num_devices: int | None,
  num_groups: int | None,
  num_experts: int | None,
  per_expert_capacity_dim: int | None,
  use_densebuilder: bool = False,
  use_hashbuilder: bool = False,
) -> hyperparams.Params:
  """Returns the params of GShard's experts, with which no layer can be built."""
  other = models.MoEHashBuilder if use_hashbuilder else models.MoEBuilder
  p = (models.DenseBuilder if use_densebuilder else other).Params()
  p.Set(num_devices=num_devices, num_groups=num_groups)
  return p.Set(e_dim=num_experts, c_dim=per_expert_capacity_dim)


def ApplyGshard(
  conformer_tpl: hyperparams.Params,
  device_mesh: Any = None,
  proj_w_split_list: Any = None,
  proj_activation_split_list: Any = None,
  atten_dnh_w_split: Any = None,
  atten_blnh_activation_split: Any = None,
  atten_bld_activation_split: Any = None,
  lconv_df_w_split: Any = None,
  lconv_hwim_w_split: Any = None,
  lconv_fd_w_split: Any = None,
  lconv_blf_activation_split: Any = None,
  lconv_bld_activation_split: Any = None,
  **of_experts: Any,
) -> hyperparams.Params:
  """Gives a `ConformerLayer`'s blocks a mesh and their mappings, and returns its params.

  It also sets the convolution's `split_act_gated_linear_start`, which changes the variables.
  """
  for name in (k for k, v in of_experts.items() if v is not None or not k.startswith('moe_')):
    raise errors.UserError(f"ApplyGshard does not take {name}; GShard's experts are not built.")
  atten, conv = conformer_tpl.trans_atten_tpl.atten_tpl, conformer_tpl.lconv_tpl
  atten.Set(device_mesh=device_mesh, weight_split_dims_mapping=atten_dnh_w_split)
  atten.activation_split_dims_mapping.Set(
    blnh=atten_blnh_activation_split, bld=atten_bld_activation_split
  )
  for block in filter(None, [conformer_tpl.fflayer_start_tpl, conformer_tpl.fflayer_end_tpl]):
    block.fflayer_tpl.Set(
      device_mesh=device_mesh,
      weight_split_dims_mapping_list=proj_w_split_list,
      activation_split_dims_mapping_list=proj_activation_split_list,
    )
  if conv:
    conv.Set(device_mesh=device_mesh, split_act_gated_linear_start=True)
    conv.weight_split_dims_mapping.Set(
      df=lconv_df_w_split, hwim=lconv_hwim_w_split, fd=lconv_fd_w_split
    )
    conv.activation_split_dims_mapping.Set(
      blf=lconv_blf_activation_split, bld=lconv_bld_activation_split
    )
  return conformer_tpl
