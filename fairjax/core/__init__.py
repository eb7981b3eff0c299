"""What everything above is made of: parts, recipes, the network, and a run's identity."""
