"""Distillation: a student that learns from a teacher's outputs."""

from ciklo.core.task.distillation import DistillationTask
