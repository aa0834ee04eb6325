"""Schedulers, which say which of several tasks a step trains."""

from ciklo.core.training.task_scheduler import AdaptiveScheduler
from ciklo.core.training.task_scheduler import ConstantScheduler
from ciklo.core.training.task_scheduler import ExponentialScheduler
from ciklo.core.training.task_scheduler import InverseRatioAdaptiveScheduler
from ciklo.core.training.task_scheduler import PieceWiseScheduler
from ciklo.core.training.task_scheduler import RoundRobinScheduler
from ciklo.core.training.task_scheduler import SequentialScheduler
from ciklo.core.training.task_scheduler import ShiftedExponentialScheduler
from ciklo.core.training.task_scheduler import SigmoidScheduler
from ciklo.core.training.task_scheduler import SimpleAdaptiveScheduler
from ciklo.core.training.task_scheduler import TaskScheduler
