"""Files, downloads, progress and errors. Nothing here depends on models or data."""
