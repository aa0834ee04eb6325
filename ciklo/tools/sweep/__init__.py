"""`ciklo sweep`: a search over params, whose trials are ordinary runs.

The sweep's own process never imports TensorFlow, and so leaves memory and devices to its trainers.
Only `checking` does, in a process that ends before the first trial.
"""
