"""What anyone with a GPU runs first: see `__main__`."""
