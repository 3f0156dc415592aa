"""What the gateways were seen to do."""
