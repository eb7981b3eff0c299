"""Files, downloads, progress and errors: what knows nothing of models or data."""
