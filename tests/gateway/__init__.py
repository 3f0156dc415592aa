"""These tests know the agent only by SNMP and by packets. Each runs on every back end."""
