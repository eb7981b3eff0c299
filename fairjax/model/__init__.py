"""A model as a pure function: a base, and the transforms that post-hoc steps put on it."""
