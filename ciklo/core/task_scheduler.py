"""Schedulers, which say which of several tasks a step trains."""
