#!/bin/bash
# A demo gateway, as a container's first process. It ends when any of its daemons does.
set -euo pipefail

# The first start prints the line that enrols this gateway, and its passphrases if none were given.
palisade-agent setup </dev/null

trap 'kill $(jobs -p) 2>/dev/null; wait' EXIT
trap exit TERM INT
rm -f /run/charon.pid
/usr/lib/ipsec/charon &
MIBS='' snmpd -f -LE w -u Debian-snmp -g Debian-snmp &
palisade-agent --config /etc/palisade-agent.conf "$@" &
wait -n
