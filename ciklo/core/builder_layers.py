"""Layers that are made of other layers. Each lives in the module it is imported from."""

from ciklo.core.layers.stacks import RepeatLayer
from ciklo.core.layers.stacks import Stack
