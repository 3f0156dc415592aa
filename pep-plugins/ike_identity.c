/* Who the two ends of an IKE SA say they are, and the key that proves it. */
#include "ike_rows.h"

#include <arpa/inet.h>

enum { ID_NONE = 0, ID_IPV4 = 1, ID_FQDN = 2, ID_USER_FQDN = 3, ID_IPV6 = 5, ID_KEY = 11 };
enum { ID_BYTES_MAX = 240 }; /* in hex, this fits charon's buffer */

static bool is_address_type(int64_t type)
{
    return type == ID_NONE || type == ID_IPV4 || type == ID_IPV6;
}

bool check_identity_type(const struct row *row, const struct column *column, struct fault *fault)
{
    int64_t type = row_number(row, column);
    return is_address_type(type) || type == ID_FQDN || type == ID_USER_FQDN || type == ID_KEY ||
           refuse(
               fault, row, column,
               "is no identity that goes with a pre-shared key. Use an address (1 or 5), a domain "
               "name (2), an e-mail address (3) or a key ID (11).");
}

/* The MIB asks for text, but the octets of an address are just as clear. */
static struct address parse_address(int64_t type, struct value value)
{
    uint8_t bytes[sizeof(struct in6_addr)];
    if (type != ID_IPV6 && inet_pton(AF_INET, value.data, bytes) == 1)
        return address_from_bytes(bytes, sizeof(struct in_addr));
    if (type != ID_IPV4 && inet_pton(AF_INET6, value.data, bytes) == 1)
        return address_from_bytes(bytes, sizeof(struct in6_addr));
    bool raw = value.size == (type == ID_IPV6 ? sizeof(struct in6_addr) : sizeof(struct in_addr));
    return address_from_bytes(value.data, raw ? value.size : 0);
}

/* Names go in hex, so that charon cannot take any part of one for syntax. */
static bool read_identity(struct reading *reading, int64_t type, const struct row *row,
                          const struct column *column, char **identity)
{
    struct value value = row_value(row, column);
    if (value.size == 0 || value.size > ID_BYTES_MAX)
        return refuse(reading->fault, row, column, "is the IKE identity. Give it 1 to %d octets.",
                      ID_BYTES_MAX);
    if (is_address_type(type)) {
        struct address address = parse_address(type, value);
        if (address.size == 0)
            return refuse(reading->fault, row, column,
                          "is not the address that the identity's type calls for. Write one as "
                          "text, or change the type.");
        *identity = g_strdup(address_format(&address).text);
        return true;
    }
    GString *text = g_string_new(NULL);
    g_string_printf(text, "{%d}:#", (int)type);
    for (size_t i = 0; i < value.size; i++)
        g_string_append_printf(text, "%02x", ((const uint8_t *)value.data)[i]);
    *identity = g_string_free(text, FALSE);
    return true;
}

static bool read_remote_identity(struct reading *reading, const struct row *peer)
{
    struct tunnel *tunnel = reading->tunnel;
    int64_t type = row_number(peer, &ipsaPeerIdType);
    if (!check_identity_type(peer, &ipsaPeerIdType, reading->fault))
        return false;
    if (row_value(peer, &ipsaPeerIdValue).size != 0 || !is_address_type(type) ||
        tunnel->peer.size == 0)
        return read_identity(reading, type, peer, &ipsaPeerIdValue, &tunnel->ike.remote_id);
    tunnel->ike.remote_id = g_strdup(address_format(&tunnel->peer).text);
    return true;
}

/* An IKE SA belongs to no interface, so the row with the lowest ifIndex serves them all. */
static const struct row *identity_row(struct store *store, const struct row *ike_action)
{
    struct key after = {0};
    for (const struct row *any = NULL; (any = store_after(store, &ipiaIkeIdentityTable, &after));) {
        uint32_t interface = row_index_number(any, &spdEndGroupInterface);
        struct key key = {1, {interface}};
        key_add_number(&key, (uint32_t)row_number(ike_action, &ipiaIkeActIdentityType));
        key_add_name(&key, row_text(ike_action, &ipiaIkeActIdentityContext));
        const struct row *row = store_first(store, &ipiaIkeIdentityTable, &key);
        if (row != NULL)
            return row;
        after = (struct key){2, {interface, UINT32_MAX}};
    }
    return NULL;
}

/* *credential stays NULL if `row` is NULL or names none. */
static bool follow_if_named(struct reading *reading, const struct row *row,
                            const struct column *name, const struct row **credential)
{
    if (row == NULL || row_text(row, name)[0] == '\0')
        return true;
    *credential = reading_follow(reading, row, name, &ipsaCredentialTable);
    return *credential != NULL;
}

static bool read_local_identity(struct reading *reading, const struct row *ike_action,
                                const struct row *credential)
{
    char **identity = &reading->tunnel->ike.local_id;
    int64_t type = row_number(ike_action, &ipiaIkeActIdentityType);
    if (credential != NULL && row_value(credential, &ipsaCredRemoteID).size != 0)
        return read_identity(reading, type, credential, &ipsaCredRemoteID, identity);
    return is_address_type(type) ||
           read_identity(reading, type, ike_action, &ipiaIkeActIdentityContext, identity);
}

/* The key may be given with the peer, with the gateway's own identity, or with both. */
static bool read_key(struct reading *reading, const struct row *peer, const struct row *theirs,
                     const struct row *ours)
{
    struct ike *ike = &reading->tunnel->ike;
    g_autoptr(GBytes) own = ours != NULL ? read_secret(reading, ours) : NULL;
    ike->psk = theirs != NULL ? read_secret(reading, theirs) : g_steal_pointer(&own);
    if (reading->tunnel->obstacle != NULL)
        return true;

    if (ike->psk == NULL || g_bytes_get_size(ike->psk) == 0)
        return refuse(reading->fault, peer, &ipsaPeerIdCredentialName,
                      "IKE needs a pre-shared key. Name a credential that holds one.");
    return own == NULL || g_bytes_get_size(own) == 0 || g_bytes_equal(own, ike->psk) ||
           refuse(reading->fault, ours, &ipsaCredCredential,
                  "differs from the peer's, but one key serves both ends. Give the same key, or "
                  "none.");
}

bool read_identities(struct reading *reading, const struct row *ike_action, const struct row *peer)
{
    const struct row *ours = NULL;
    const struct row *theirs = NULL;
    return follow_if_named(reading, identity_row(reading->store, ike_action),
                           &ipiaIkeIdCredentialName, &ours) &&
           follow_if_named(reading, peer, &ipsaPeerIdCredentialName, &theirs) &&
           read_local_identity(reading, ike_action, ours) && read_remote_identity(reading, peer) &&
           read_key(reading, peer, theirs, ours);
}

const struct table_rules ike_identity_rules = {
    .table = &ipiaIkeIdentityTable,
    .links = (const struct link[]){{&ipiaIkeIdCredentialName, .table = &ipsaCredentialTable}, {0}},
    .optional = (const struct column *const[]){&ipiaIkeIdCredentialName, NULL},
};
