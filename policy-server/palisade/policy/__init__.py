"""The policy file: its model, its reader, and what can be known from it without a gateway."""
