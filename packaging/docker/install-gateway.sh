#!/bin/sh
# Installs the agent's package with strongSwan, in an image: install-gateway.sh DEB
set -eu

export DEBIAN_FRONTEND=noninteractive
apt-get update --quiet
apt-get install --yes --quiet --no-install-recommends "$(realpath "$1")" \
    iproute2 libstrongswan-standard-plugins snmp strongswan-charon strongswan-swanctl
rm -rf /var/lib/apt/lists/*

cat >/etc/strongswan.d/palisade.conf <<END
charon {
    install_routes = no
}
END
sed -i 's/load = yes/load = no/' /etc/strongswan.d/charon/connmark.conf
# Every container of this image would have the engine ID that snmpd drew as it was installed.
rm -f /var/lib/snmp/snmpd.conf
