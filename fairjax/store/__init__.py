"""Result folders and saved models on disk, with a reader for each format."""
