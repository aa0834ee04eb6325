"""The helpers that task files know as `py_utils`. Each lives in the module it is imported from."""

from ciklo.core.base.cluster_factory import UseTpu as use_tpu
from ciklo.core.base.nested_map import NestedMap
from ciklo.core.model.base_layer import FPropDtype
from ciklo.core.state.noise import DefaultVN
from ciklo.core.state.noise import DisableVN
from ciklo.core.state.noise import VariationalNoiseParams
from ciklo.core.state.randomness import Normal as StatelessNormal
from ciklo.core.state.randomness import Uniform as StatelessUniform
from ciklo.core.state.recompute import RematerializeFn
from ciklo.core.state.scan import Scan
from ciklo.core.state.sharding import Shard
from ciklo.core.state.step_context import STATE_UPDATES as BATCH_NORM_UPDATES
from ciklo.core.state.step_context import AddAuxLoss
from ciklo.core.state.step_context import GetGlobalStep
from ciklo.core.state.step_context import GlobalStepContext
from ciklo.core.state.step_context import Write as UpdateState
from ciklo.core.state.variables import SKIP_LP_REGULARIZATION
from ciklo.core.state.variables import GlobalStep as GetOrCreateGlobalStepVar
from ciklo.core.state.variables import Kind as StateKind
from ciklo.core.state.weight_init import DefaultParamInit
from ciklo.core.state.weight_init import IsDefaultParamInit
from ciklo.core.state.weight_init import WeightInit
from ciklo.core.state.weight_init import WeightParams
from ciklo.core.tensors.checks import CheckNumerics
from ciklo.core.tensors.checks import assert_equal
from ciklo.core.tensors.checks import assert_shape_match
from ciklo.core.tensors.checks import with_dependencies
from ciklo.core.tensors.padding import ApplyPadding
from ciklo.core.tensors.padding import LengthsFromPaddings
from ciklo.core.tensors.padding import PaddingsFromLengths
from ciklo.core.tensors.scopes import NameScopeDecorator
from ciklo.core.tensors.shapes import GetRank
from ciklo.core.tensors.shapes import GetShape
from ciklo.core.tensors.shapes import HasRank
from ciklo.core.tensors.shapes import HasShape
from ciklo.core.tensors.shapes import PadOrTrimTo
from ciklo.core.tensors.shapes import PadSequenceDimension
from ciklo.core.text.patterns import ShardedFilePatternToGlob
from ciklo.core.training.optimizer import VarGrad
