"""The messages of `Params.ToProto`."""

from ciklo.core.config.hyperparams_pb2 import DESCRIPTOR
from ciklo.core.config.hyperparams_pb2 import EnumVal
from ciklo.core.config.hyperparams_pb2 import Hyperparam
from ciklo.core.config.hyperparams_pb2 import HyperparamRepeated
from ciklo.core.config.hyperparams_pb2 import HyperparamValue
from ciklo.core.config.hyperparams_pb2 import NamedTupleVal
from ciklo.core.config.hyperparams_pb2 import ProtoVal
