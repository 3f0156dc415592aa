# shellcheck shell=bash
# What the tunnel scripts share. Their arguments are snmpset's, up to the gateway.

gateway=("$@")
: "${PEER:?give the IPv4 address of the far gateway}"
: "${LOCAL_NET:?give the network behind this gateway, such as 10.1.0.0/24}"
: "${REMOTE_NET:?give the network behind the far gateway, such as 10.2.0.0/24}"

export MIBDIRS=${MIBDIRS:-$(dirname "${BASH_SOURCE[0]}")/../mibs} MIBS=ALL

# One SET, which takes effect whole or not at all. It prints nothing, since an echo would show keys.
set_rows() {
    snmpset "${gateway[@]}" "$@" >/dev/null && return
    snmpget -Oqv "${gateway[@]}" palisadeLastError.0 >&2
    return 1
}

# 192.0.2.1 or 192.0.2.1/24 becomes c0000201.
hex_address() {
    local octets
    IFS=. read -ra octets <<<"${1%/*}"
    printf '%02x' "${octets[@]}"
}

# classifier ID SOURCE DESTINATION
classifier() {
    set_rows \
        "diffServMultiFieldClfrAddrType.$1" = ipv4 \
        "diffServMultiFieldClfrSrcAddr.$1" x "$(hex_address "$2")" \
        "diffServMultiFieldClfrSrcPrefixLength.$1" = "${2#*/}" \
        "diffServMultiFieldClfrDstAddr.$1" x "$(hex_address "$3")" \
        "diffServMultiFieldClfrDstPrefixLength.$1" = "${3#*/}" \
        "diffServMultiFieldClfrStatus.$1" = createAndGo
}

# group NAME SOURCE DESTINATION ACTION: takes the action on that traffic, and accepts the rest.
group() {
    local id
    id=$(snmpget -Oqv "${gateway[@]}" diffServMultiFieldClfrNextFree.0)
    classifier "$id" "$2" "$3"
    set_rows \
        "spdRuleDefFilter.\"$1\"" o "diffServMultiFieldClfrAddrType.$id" \
        "spdRuleDefAction.\"$1\"" o "$4" \
        "spdRuleDefRowStatus.\"$1\"" = createAndGo \
        "spdGroupContComponentName.\"$1\".10" s "$1" \
        "spdGroupContRowStatus.\"$1\".10" = createAndGo \
        "spdGroupContComponentName.\"$1\".20" s the-rest \
        "spdGroupContRowStatus.\"$1\".20" = createAndGo
}

# protect ACTION: nothing changes for packets until the last SET binds the two groups.
protect() {
    set_rows \
        'spdRuleDefFilter."the-rest"' o spdTrueFilter.0 \
        'spdRuleDefAction."the-rest"' o spdAcceptAction.0 \
        'spdRuleDefRowStatus."the-rest"' = createAndGo
    group arriving "$REMOTE_NET" "$LOCAL_NET" "$1"
    group leaving "$LOCAL_NET" "$REMOTE_NET" "$1"
    set_rows spdIngressPolicyGroupName.0 s arriving spdEgressPolicyGroupName.0 s leaving
}
