"""The entry points that `import fairjax` offers, and that the commands call."""
