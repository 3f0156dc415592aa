#!/bin/bash
# Builds an IKEv2 tunnel with RSA certificates, from stock snmpset. docs/ike.md shows how to run it.
set -euo pipefail
# shellcheck source=examples/common.sh
source "$(dirname "$0")/common.sh"
: "${CA:?give the file of the CA certificate}"
: "${CERT:?give the file of the certificate of this gateway}"
: "${KEY:?give the file of its private key}"
: "${PEER_DN:?give the subject of the certificate of the peer, such as CN=oslo,O=Example}"

# upload NAME FILE [VARBIND...]: a credential stays disabled until its last segment is there.
upload() {
    local number=0 segment
    set_rows "ipsaCredType.\"$1\"" = x509 "ipsaCredRowStatus.\"$1\"" = createAndGo "${@:3}"
    while read -r segment; do
        number=$((number + 1))
        set_rows \
            "ipsaCredSegValue.\"$1\".$number" x "$segment" \
            "ipsaCredSegRowStatus.\"$1\".$number" = createAndGo
    done < <(od -An -v -tx1 -w1024 "$2" | tr -d ' ')
    set_rows "ipsaCredAdminStatus.\"$1\"" = enabled
}

# The CA, and the gateway's key and certificate.
upload ca "$CA"
set_rows 'ipiaIcmsCredentialName."ca"' s ca 'ipiaIcmsRowStatus."ca"' = createAndGo
upload key "$KEY"
upload own "$CERT" 'palisadeCredKeyName."own"' s key 'ipsaCredMngName."own"' s ca

# Both ends go by distinguished names (type 9). A peer with no credential is of the gateway's CA.
set_rows \
    'ipiaIkeIdCredentialName.1.9."own"' s own \
    'ipiaIkeIdRowStatus.1.9."own"' = createAndGo \
    'ipsaPeerIdType."far".1' = 9 \
    'ipsaPeerIdValue."far".1' s "$PEER_DN" \
    'ipsaPeerIdAddressType."far".1' = ipv4 \
    'ipsaPeerIdAddress."far".1' x "$(hex_address "$PEER")" \
    'ipsaPeerIdRowStatus."far".1' = createAndGo

# The IKE SA: AES-256-CBC (7), SHA-256 (4), the curve P-256 (19), and RSA signatures (3).
set_rows \
    'ipiaIkePropCipherAlgorithm."aes"' = 7 \
    'ipiaIkePropCipherKeyLength."aes"' = 256 \
    'ipiaIkePropHashAlgorithm."aes"' = 4 \
    'ipiaIkePropDhGroup."aes"' = 19 \
    'ipiaIkePropAuthenticationMethod."aes"' = 3 \
    'ipiaIkePropRowStatus."aes"' = createAndGo \
    'ipiaIkeActIdentityType."ike"' = 9 \
    'ipiaIkeActIdentityContext."ike"' s own \
    'ipiaIkeActPeerName."ike"' s far \
    'ipiaIkeActRowStatus."ike"' = createAndGo \
    'ipiaIkeActPropName."ike".1' s aes \
    'ipiaIkeActPropRowStatus."ike".1' = createAndGo

# The child SAs: ESP (3) with AES-256-GCM (20).
set_rows \
    'ipsaEspTranCipherTransformId."gcm"' = 20 \
    'ipsaEspTranCipherKeyLength."gcm"' = 256 \
    'ipsaEspTranRowStatus."gcm"' = createAndGo \
    'ipiaIpsecTranTransformName.3."esp".1' s gcm \
    'ipiaIpsecTranRowStatus.3."esp".1' = createAndGo \
    'ipiaIpsecPropTransformsName."esp".1.3' s esp \
    'ipiaIpsecPropRowStatus."esp".1.3' = createAndGo \
    'ipiaIpsecActProposalsName."negotiated"' s esp \
    'ipiaIpsecActPeerGatewayIdName."negotiated"' s far \
    'ipiaIpsecActRowStatus."negotiated"' = createAndGo

protect 'ipiaIpsecActParametersName."negotiated"'
