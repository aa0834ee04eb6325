"""Cuts a batch into parts."""

from ciklo.core.inputs.splitting import ComputeSplits
from ciklo.core.inputs.splitting import SplitDictOfTensors
from ciklo.core.inputs.splitting import SplitTensors
