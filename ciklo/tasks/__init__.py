"""Models with their inputs."""
