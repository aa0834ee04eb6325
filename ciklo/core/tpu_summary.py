"""Values that layers hand to whoever has opened a `context`, or to the step's summaries."""

from ciklo.core.ported.summaries.tpu_summary import context
from ciklo.core.ported.summaries.tpu_summary import merge_all
from ciklo.core.ported.summaries.tpu_summary import merge_all_pw_tensor
from ciklo.core.ported.summaries.tpu_summary import pw_tensor
from ciklo.core.ported.summaries.tpu_summary import scalar
from ciklo.core.ported.summaries.tpu_summary import tensor
