"""Calls a function again after an error."""

from ciklo.core.ported.utils.host import Retry
