"""The layers of speech models."""
