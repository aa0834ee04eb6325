"""The layers of Lingvo that only ported files use."""
