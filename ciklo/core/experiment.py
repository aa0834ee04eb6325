"""Everything that defines a run, as one params tree: the task, its data sets and its schedule."""

from ciklo.core.task.experiment import Configured
from ciklo.core.task.experiment import Decodes
from ciklo.core.task.experiment import Experiment
from ciklo.core.task.experiment import IsOfLingvo
from ciklo.core.task.experiment import Resolve
from ciklo.core.task.experiment import WarmStartRules
