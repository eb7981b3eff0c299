"""Training many runs at once. Nothing here knows any method by name."""
