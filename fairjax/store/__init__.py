"""Result folders and saved models on disk."""
