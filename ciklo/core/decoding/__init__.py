"""Searches for the output of any decoder, on the device and in fixed shapes."""
