"""The params of GShard's models, which cannot be built."""

from ciklo.core.ported.sharded.models import BertTransformer
from ciklo.core.ported.sharded.models import DenseBuilder
from ciklo.core.ported.sharded.models import MoEBuilder
from ciklo.core.ported.sharded.models import MoEHashBuilder
from ciklo.core.ported.sharded.models import UniTransformer
