"""Image to mesh."""
