"""The built-in plugin. It has no way in that other plugins lack."""
