"""What XLA's GPU compiler makes of fairjax's programs, on a machine that needs no GPU."""
