"""Methods that Lingvo's trainer calls and a job does not. A job refuses a layer with its own."""

from ciklo.core.task.hooks import CALL_IT
from ciklo.core.task.hooks import HOOKS
from ciklo.core.task.hooks import Refuse
from ciklo.core.task.hooks import RefusePrograms
from ciklo.core.task.hooks import WayOut
