"""Layers for speech."""
