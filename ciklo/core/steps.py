"""The part of Lingvo's package of steps that a cell needs."""

from ciklo.core.ported.recurrent import embedding_steps
