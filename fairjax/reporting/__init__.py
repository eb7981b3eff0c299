"""The tables, plots and report files of a comparison."""
