"""Exports: SavedModels of a task's `Inference` subgraphs."""
