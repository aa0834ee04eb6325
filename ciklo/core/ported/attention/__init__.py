"""The time-major attentions that only ported files use."""
