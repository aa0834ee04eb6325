"""Lingvo's searches, which drive a decoder through callbacks."""
