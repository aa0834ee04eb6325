"""Converts between the sizes of batches."""

from ciklo.core.ported.inputs.batch_sizes import scale_global_to_infeed
from ciklo.core.ported.inputs.batch_sizes import scale_global_to_worker
from ciklo.core.ported.inputs.batch_sizes import scale_infeed_to_global
from ciklo.core.ported.inputs.batch_sizes import scale_split_to_infeed
