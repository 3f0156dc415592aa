"""The pages on which policy is edited, reviewed, deployed and traced."""
