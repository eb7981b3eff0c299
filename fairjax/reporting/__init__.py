"""Views of a comparison: tables, plots and files."""
