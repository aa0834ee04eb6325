"""The base of a rule that joins the gradients of several losses."""

from ciklo.core.ported.training import GradientCombiner
