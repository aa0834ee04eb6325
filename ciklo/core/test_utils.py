"""For unit tests of layers and tasks, in graph mode."""

from ciklo.core.testing.test_utils import FLAGS
from ciklo.core.testing.test_utils import CompareToGoldenSingleFloat
from ciklo.core.testing.test_utils import ComputeNumericGradient
from ciklo.core.testing.test_utils import ComputeNumericGradientEager
from ciklo.core.testing.test_utils import DefineAndTrace
from ciklo.core.testing.test_utils import PickEveryN
from ciklo.core.testing.test_utils import ReplaceGoldenSingleFloat
from ciklo.core.testing.test_utils import ReplaceGoldenStackAnalysis
from ciklo.core.testing.test_utils import SkipIfEager
from ciklo.core.testing.test_utils import SkipIfNonEager
from ciklo.core.testing.test_utils import TapeIfEager
from ciklo.core.testing.test_utils import TestCase
from ciklo.core.testing.test_utils import main
