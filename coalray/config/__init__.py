"""Settings, their presets, and how a user overrides them."""
