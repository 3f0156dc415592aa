"""The Palisade policy server: policy model, compiler, differ, SNMP transport and CLI."""
