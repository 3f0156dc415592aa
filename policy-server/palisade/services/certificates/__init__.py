"""Gateways' certificates: from the built-in CA, or from an outside one."""
