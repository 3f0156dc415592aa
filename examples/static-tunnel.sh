#!/bin/bash
# Builds a tunnel with static AES-GCM keys, from stock snmpset and the standard tables alone.
# docs/scripting.md shows how to run it, and how to configure the far end with `ip xfrm`.
set -euo pipefail
# shellcheck source=examples/common.sh
source "$(dirname "$0")/common.sh"
: "${SPI_IN:?give the SPI of the SA from the far gateway, in decimal, from 256}"
: "${SPI_OUT:?give the SPI of the SA to the far gateway, in decimal, from 256}"
: "${KEY_IN:?give 72 hex digits: a 256-bit key, then 4 octets of salt}"
: "${KEY_OUT:?give 72 other hex digits}"

set_rows \
    'ipsaPeerIdAddressType."far".1' = ipv4 \
    'ipsaPeerIdAddress."far".1' x "$(hex_address "$PEER")" \
    'ipsaPeerIdRowStatus."far".1' = createAndGo \
    'ipsaEspTranCipherTransformId."gcm"' = 20 \
    'ipsaEspTranCipherKeyLength."gcm"' = 256 \
    'ipsaEspTranReplayPrevention."gcm"' = true \
    'ipsaEspTranRowStatus."gcm"' = createAndGo

# sa DIRECTION SPI KEY. Without a lifetime of 0, the SA would end after eight hours.
sa() {
    local key="\"$1\"" action="\"static\".$1"
    set_rows \
        "ipsaCredType.$key" = sharedSecret \
        "ipsaCredCredential.$key" x "$3" \
        "ipsaCredAdminStatus.$key" = enabled \
        "ipsaCredRowStatus.$key" = createAndGo \
        "ipsaSaPreActESPSPI.$action" = "$2" \
        "ipsaSaPreActESPTransformName.$action" s gcm \
        "ipsaSaPreActESPEncSecretName.$action" s "$1" \
        "ipsaSaPreActPeerGatewayIdName.$action" s far \
        "ipsaSaPreActActionLifetimeSec.$action" = 0 \
        "ipsaSaPreActRowStatus.$action" = createAndGo
}
sa inbound "$SPI_IN" "$KEY_IN"
sa outbound "$SPI_OUT" "$KEY_OUT"

protect 'ipsaSaPreActActionDescription."static".outbound'
