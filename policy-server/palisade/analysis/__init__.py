"""What can be known of a policy before it is pushed. All of this is pure."""
