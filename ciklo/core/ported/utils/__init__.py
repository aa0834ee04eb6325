"""The helpers, clusters and `tf` names that ported files use beside layers."""
