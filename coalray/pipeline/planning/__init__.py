"""From a user's request to a plan: checks, settings, pretrained weights and the time budget."""
