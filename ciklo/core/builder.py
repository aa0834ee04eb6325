"""The base of classes that put the params of a model together."""

from ciklo.core.ported.builders.base import Base
