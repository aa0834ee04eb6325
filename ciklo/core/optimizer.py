"""Update rules. Each is a pure function of a weight, its gradient and its slots."""

from ciklo.core.ported.training import XLAShardingAdafactorAccuGrad
from ciklo.core.training.muon import Muon
from ciklo.core.training.optimizer import SGD
from ciklo.core.training.optimizer import Accumulator
from ciklo.core.training.optimizer import AdaDelta
from ciklo.core.training.optimizer import Adafactor
from ciklo.core.training.optimizer import Adagrad
from ciklo.core.training.optimizer import Adam
from ciklo.core.training.optimizer import AdamV2
from ciklo.core.training.optimizer import AdamW
from ciklo.core.training.optimizer import Base
from ciklo.core.training.optimizer import CompositeOptimizer
from ciklo.core.training.optimizer import DynamicAccumulator
from ciklo.core.training.optimizer import GetLrValue
from ciklo.core.training.optimizer import Momentum
from ciklo.core.training.optimizer import NestedMap
from ciklo.core.training.optimizer import RMSProp
from ciklo.core.training.optimizer import Slot
from ciklo.core.training.optimizer import Tensors
from ciklo.core.training.optimizer import VarGrad
from ciklo.core.training.optimizer import WriteIf
from ciklo.core.training.optimizer import XLAShardingAdafactor
