"""The shapes that `FPropMeta` takes and returns."""

from ciklo.core.ported.builders.meta import Shape
