"""Reads records from files into batches by length, with `tf.data`."""

from ciklo.core.inputs.generic_input import GenericInput
from ciklo.core.inputs.generic_input import NestedMap
from ciklo.core.ported.inputs.generic_v2 import GenericInputV2Create
from ciklo.core.ported.inputs.generic_v2 import GenericInputV2GetNext
from ciklo.core.ported.inputs.generic_v2 import IsGenericInputV2AllwedInEager
from ciklo.core.ported.inputs.generic_v2 import ReplicatedGenericInput
from ciklo.core.ported.inputs.generic_v2 import SetAllowGenericInputV2InEager
