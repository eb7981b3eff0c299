"""Reading names, labels and numbers from any container. Every entry point uses these readers."""
