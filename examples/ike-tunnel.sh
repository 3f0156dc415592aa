#!/bin/bash
# Builds an IKEv2 tunnel with a pre-shared key, from stock snmpset and the standard tables alone.
# docs/scripting.md shows how to run it, and a swanctl.conf for the far end.
set -euo pipefail
# shellcheck source=examples/common.sh
source "$(dirname "$0")/common.sh"
: "${PSK:?give the pre-shared key}"

# The peer, which its address identifies (type 1), and when to rekey.
set_rows \
    'ipsaCredType."psk"' = sharedSecret \
    'ipsaCredCredential."psk"' x "$(printf %s "$PSK" | od -An -v -tx1 | tr -d ' \n')" \
    'ipsaCredAdminStatus."psk"' = enabled \
    'ipsaCredRowStatus."psk"' = createAndGo \
    'ipsaPeerIdType."far".1' = 1 \
    'ipsaPeerIdValue."far".1' s "$PEER" \
    'ipsaPeerIdAddressType."far".1' = ipv4 \
    'ipsaPeerIdAddress."far".1' x "$(hex_address "$PEER")" \
    'ipsaPeerIdCredentialName."far".1' s psk \
    'ipsaPeerIdRowStatus."far".1' = createAndGo \
    'ipiaSaNegParamRefreshThreshSecs."usual"' = 90 \
    'ipiaSaNegParamRowStatus."usual"' = createAndGo

# The IKE SA: AES-256-CBC (7), SHA-256 (4), the curve P-256 (19), and a pre-shared key (1).
set_rows \
    'ipiaIkePropCipherAlgorithm."aes"' = 7 \
    'ipiaIkePropCipherKeyLength."aes"' = 256 \
    'ipiaIkePropHashAlgorithm."aes"' = 4 \
    'ipiaIkePropDhGroup."aes"' = 19 \
    'ipiaIkePropAuthenticationMethod."aes"' = 1 \
    'ipiaIkePropRowStatus."aes"' = createAndGo \
    'ipiaIkeActParametersName."ike"' s usual \
    'ipiaIkeActIdentityType."ike"' = 1 \
    'ipiaIkeActPeerName."ike"' s far \
    'ipiaIkeActRowStatus."ike"' = createAndGo \
    'ipiaIkeActPropName."ike".1' s aes \
    'ipiaIkeActPropRowStatus."ike".1' = createAndGo

# The child SAs: ESP (3) with AES-256-GCM (20), for an hour each.
set_rows \
    'ipsaEspTranCipherTransformId."gcm"' = 20 \
    'ipsaEspTranCipherKeyLength."gcm"' = 256 \
    'ipsaEspTranMaxLifetimeSec."gcm"' = 3600 \
    'ipsaEspTranReplayPrevention."gcm"' = true \
    'ipsaEspTranRowStatus."gcm"' = createAndGo \
    'ipiaIpsecTranTransformName.3."esp".1' s gcm \
    'ipiaIpsecTranRowStatus.3."esp".1' = createAndGo \
    'ipiaIpsecPropTransformsName."esp".1.3' s esp \
    'ipiaIpsecPropRowStatus."esp".1.3' = createAndGo \
    'ipiaIpsecActParametersName."negotiated"' s usual \
    'ipiaIpsecActProposalsName."negotiated"' s esp \
    'ipiaIpsecActPeerGatewayIdName."negotiated"' s far \
    'ipiaIpsecActRowStatus."negotiated"' = createAndGo

protect 'ipiaIpsecActParametersName."negotiated"'
