"""Loops over a cell function. Each name lives in the module it is imported from."""

from ciklo.core.ported.recurrent.loop import DevicePair
from ciklo.core.ported.recurrent.loop import FlattenPadding
from ciklo.core.ported.recurrent.loop import Recurrent
from ciklo.core.ported.recurrent.loop import StackedRecurrent
