"""Policy that is being edited or reviewed."""
