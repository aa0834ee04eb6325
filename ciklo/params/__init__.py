"""Registered experiments: `image/digits.py` gives the keys `image.digits.*`."""
