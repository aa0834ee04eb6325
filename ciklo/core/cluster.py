"""The names of devices, and the place of an input among several readers."""

from ciklo.core.ported.utils.clusters import GetInfeedContext
from ciklo.core.ported.utils.clusters import InfeedContext
from ciklo.core.ported.utils.clusters import InfeedContextScope
from ciklo.core.ported.utils.clusters import MakeDeviceString
from ciklo.core.ported.utils.clusters import ParseDeviceString
