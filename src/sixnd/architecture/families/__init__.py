"""How each family of config.json becomes blocks: one function for each model_type."""
