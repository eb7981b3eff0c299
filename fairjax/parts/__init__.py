"""What a recipe is made of: settings, the hooks of methods and post-hoc steps, and users' code."""
