"""Talking to gateways: `codec` (BER), `session` (SNMPv3), `varbinds` (rows), `agent` (changes)."""
