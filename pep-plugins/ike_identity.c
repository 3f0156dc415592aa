/* Who the two ends of an IKE SA say they are, and the key that proves it. */
#include "ike_rows.h"

#include <arpa/inet.h>
#include <string.h>

/* In hex, these fit the buffers in which charon cuts an identity short without a word: that of a
 * connection, and that of a key's owner. */
enum { ID_BYTES_MAX = 240, OWNER_BYTES_MAX = 124, OWNER_TEXT_MAX = 255 };

static bool is_address_type(int64_t type)
{
    return type == ID_NONE || type == ID_IPV4 || type == ID_IPV6;
}

bool check_identity_type(const struct row *row, const struct column *column, struct fault *fault)
{
    int64_t type = row_number(row, column);
    return is_address_type(type) || type == ID_FQDN || type == ID_USER_FQDN || type == ID_DN ||
           type == ID_KEY ||
           refuse(fault, row, column,
                  "is no identity that a peer can have. Use an address (1 or 5), a domain name "
                  "(2), an e-mail address (3), a distinguished name (9) or a key ID (11).");
}

/* An identity, both for the agent to compare and as charon writes it. */
struct claim {
    struct identity identity;
    char *for_charon;
};

static void claim_clear(struct claim *claim)
{
    g_clear_pointer(&claim->identity.text, g_free);
    g_clear_pointer(&claim->for_charon, g_free);
}

static void claim_prefix(struct claim *claim, const struct prefix *prefix)
{
    bool is_host = prefix->length == prefix->address.size * 8;
    struct address_text text = is_host ? address_format(&prefix->address) : prefix_format(prefix);
    claim->identity.type = address_family(&prefix->address) == FAMILY_IPV4 ? ID_IPV4 : ID_IPV6;
    claim->identity.text = g_strdup(text.text);
    claim->for_charon = g_strdup(text.text);
}

/* Names go in hex, so that charon cannot take any part of one for syntax. */
static bool claim_octets(struct claim *claim, enum identity_type type, const uint8_t *bytes,
                         size_t size)
{
    GString *text = g_string_new(NULL);
    g_string_printf(text, "{%d}:#", (int)type);
    for (size_t i = 0; i < size; i++)
        g_string_append_printf(text, "%02x", bytes[i]);
    *claim = (struct claim){{type, identity_text(type, bytes, size)}, g_string_free(text, FALSE)};
    return size != 0 && size <= ID_BYTES_MAX;
}

static bool claim_dn(struct claim *claim, const X509_NAME *name)
{
    const uint8_t *der = NULL;
    size_t size = 0;
    return name != NULL && X509_NAME_get0_der(name, &der, &size) == 1 &&
           claim_octets(claim, ID_DN, der, size);
}

/* Such as 192.0.2.* */
static bool parse_starred(const char *text, struct prefix *prefix)
{
    g_auto(GStrv) octets = g_strsplit(text, ".", 0);
    unsigned given = g_strv_length(octets) - 1;
    if (given > 3 || strcmp(octets[given], "*") != 0)
        return false;
    const char *parts[] = {"0", "0", "0"};
    memcpy((void *)parts, (const void *)octets, given * sizeof *parts);
    g_autofree char *full =
        g_strdup_printf("%s.%s.%s.0/%u", parts[0], parts[1], parts[2], given * 8);
    return prefix_parse(full, prefix);
}

/* The MIB asks for text, but the octets of an address are just as clear. */
static bool claim_address(struct claim *claim, int64_t type, struct value value)
{
    struct prefix prefix;
    const char *text = value_as_text(value);
    if (!prefix_parse(text, &prefix) && !parse_starred(text, &prefix)) {
        if (value.size != (type == ID_IPV6 ? sizeof(struct in6_addr) : sizeof(struct in_addr)))
            return false;
        struct address address = address_from_bytes(value.data, value.size);
        prefix = prefix_of_host(&address);
    }
    claim_prefix(claim, &prefix);
    return type == ID_NONE || type == claim->identity.type;
}

static bool read_claim(struct reading *reading, int64_t type, const struct row *row,
                       const struct column *column, struct claim *claim)
{
    struct value value = row_value(row, column);
    if (value.size != 0 && is_address_type(type))
        return claim_address(claim, type, value) ||
               refuse(reading->fault, row, column,
                      "is not the address that the identity's type calls for. Write one as "
                      "text, or change the type.");
    if (value.size != 0 && type == ID_DN) {
        g_autoptr(X509_NAME) name = dn_parse(value.data, value.size);
        return claim_dn(claim, name) ||
               refuse(reading->fault, row, column,
                      "is no distinguished name of at most %d octets. Write one as in RFC 4514, "
                      "such as CN=oslo,O=Example, or give its DER.",
                      ID_BYTES_MAX);
    }
    return claim_octets(claim, type, value.data, value.size) ||
           refuse(reading->fault, row, column, "is the IKE identity. Give it 1 to %d octets.",
                  ID_BYTES_MAX);
}

/* Takes the first name of the type that the certificate bears; with a claim, the first that fits
 * it. charon accepts no identity that is not in the certificate. */
static bool claim_from(const X509 *certificate, int64_t type, struct claim *claim)
{
    type = type != ID_NONE ? type : ID_DN;
    g_autoptr(GArray) names = identities_of(certificate);
    for (unsigned i = 0; i < names->len; i++) {
        const struct identity *name = &g_array_index(names, struct identity, i);
        if (!identity_matches(name, type, claim->identity.text ? claim->identity.text : "*"))
            continue;
        if (type == ID_DN && i != 0)
            return true; /* an alternative name, which the claim gives already */
        claim_clear(claim);
        if (type == ID_DN)
            return claim_dn(claim, X509_get_subject_name(certificate));
        return is_address_type(type)
                   ? claim_address(claim, type, value_text(name->text))
                   : claim_octets(claim, type, (const uint8_t *)name->text, strlen(name->text));
    }
    return false;
}

static bool fit_certificate(struct reading *reading, const struct material *material, int64_t type,
                            const struct row *row, const struct column *column, struct claim *claim)
{
    if (claim->identity.text != NULL)
        type = claim->identity.type;
    return claim_from(material_certificate(material), type, claim) ||
           refuse(reading->fault, row, column,
                  "the certificate bears no such name of at most %d octets. Use its subject (type "
                  "9), or one of its alternative names.",
                  ID_BYTES_MAX);
}

static bool charon_can_match(const struct identity *identity)
{
    if (identity->type == ID_FQDN || identity->type == ID_USER_FQDN)
        return strchr(identity->text + 1, '*') == NULL;
    for (const char *star = identity->text; identity->type == ID_DN && (star = strchr(star, '*'));
         star++) {
        if (star[-1] != '=' || (star[1] != ',' && star[1] != '\0'))
            return false;
    }
    return true;
}

/* To charon the address of all zeros is anyone, whatever the type of its identity. */
static void widen_zeros(struct claim *claim)
{
    struct prefix prefix;
    if (is_address_type(claim->identity.type) && prefix_parse(claim->identity.text, &prefix) &&
        address_equal(&prefix.address, &(struct address){.size = prefix.address.size}) &&
        !identity_is_pattern(&claim->identity)) {
        claim_clear(claim);
        prefix.length = 0;
        claim_prefix(claim, &prefix);
    }
}

static bool read_remote_claim(struct reading *reading, const struct row *peer, struct claim *claim)
{
    const struct tunnel *tunnel = reading->tunnel;
    const struct material *known = tunnel->ike.pki != NULL ? tunnel->ike.pki->peer : NULL;
    int64_t type = row_number(peer, &ipsaPeerIdType);
    bool given = row_value(peer, &ipsaPeerIdValue).size != 0;
    if (!check_identity_type(peer, &ipsaPeerIdType, reading->fault))
        return false;
    if (known != NULL)
        return (!given || read_claim(reading, type, peer, &ipsaPeerIdValue, claim)) &&
               fit_certificate(reading, known, type, peer, &ipsaPeerIdValue, claim);
    if (!given && is_address_type(type) && tunnel->peer.size != 0) {
        struct prefix host = prefix_of_host(&tunnel->peer);
        claim_prefix(claim, &host);
        return true;
    }
    if (!read_claim(reading, type, peer, &ipsaPeerIdValue, claim))
        return false;
    g_assert(claim->for_charon != NULL);
    widen_zeros(claim);
    if (tunnel->ike.pki == NULL && strlen(claim->for_charon) > OWNER_TEXT_MAX)
        return refuse(reading->fault, peer, &ipsaPeerIdValue,
                      "charon cannot find a pre-shared key by so long an identity. Use at most %d "
                      "octets, or certificates.",
                      OWNER_BYTES_MAX);
    return charon_can_match(&claim->identity) ||
           refuse(reading->fault, peer, &ipsaPeerIdValue,
                  "charon takes a star only at the start of a name, or as a whole value in a "
                  "distinguished name. Widen it, and add an identity filter.");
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

/* With no claim, charon uses the local address. */
static bool read_local_claim(struct reading *reading, const struct row *ike_action,
                             const struct row *credential, struct claim *claim)
{
    const struct pki *pki = reading->tunnel->ike.pki;
    int64_t type = row_number(ike_action, &ipiaIkeActIdentityType);
    bool given = credential != NULL && row_value(credential, &ipsaCredRemoteID).size != 0;
    if (given && !read_claim(reading, type, credential, &ipsaCredRemoteID, claim))
        return false;
    if (pki != NULL)
        return fit_certificate(reading, pki->own, type, given ? credential : ike_action,
                               given ? &ipsaCredRemoteID : &ipiaIkeActIdentityType, claim);
    return given || is_address_type(type) ||
           read_claim(reading, type, ike_action, &ipiaIkeActIdentityContext, claim);
}

/* The key may be given with the peer, with the gateway's own identity, or with both. */
static bool read_key(struct reading *reading, const struct row *peer, const struct row *theirs,
                     const struct row *ours)
{
    struct ike *ike = &reading->tunnel->ike;
    if (theirs != NULL && credential_is_x509(theirs))
        return refuse(reading->fault, peer, &ipsaPeerIdCredentialName,
                      "names a certificate, but the proposals ask for a pre-shared key. Name a "
                      "sharedSecret, or propose signatures.");
    g_autoptr(GBytes) own =
        ours != NULL && !credential_is_x509(ours) ? read_secret(reading, ours) : NULL;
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

static bool read_proof(struct reading *reading, const struct row *ike_action,
                       const struct row *peer, const struct row *theirs, const struct row *ours)
{
    struct store *store = reading->store;
    if (!ike_action_proposes(store, ike_action, AUTH_PRESHARED_KEY))
        return read_certificates(reading, ike_action, peer, theirs, ours);
    if (ike_action_proposes(store, ike_action, AUTH_RSA) ||
        ike_action_proposes(store, ike_action, AUTH_ECDSA))
        return refuse(reading->fault, ike_action, NULL,
                      "proposes both a pre-shared key and signatures, but a peer has one "
                      "credential. Keep the proposals of one kind.");
    return read_key(reading, peer, theirs, ours);
}

bool read_identities(struct reading *reading, const struct row *ike_action, const struct row *peer)
{
    const struct row *ours = NULL;
    const struct row *theirs = NULL;
    if (!follow_if_named(reading, identity_row(reading->store, ike_action),
                         &ipiaIkeIdCredentialName, &ours) ||
        !follow_if_named(reading, peer, &ipsaPeerIdCredentialName, &theirs) ||
        !read_proof(reading, ike_action, peer, theirs, ours))
        return false;
    struct ike *ike = &reading->tunnel->ike;
    if (ike->pki != NULL && reading->tunnel->obstacle != NULL)
        return true;

    struct claim local = {0};
    struct claim remote = {0};
    bool known = read_local_claim(reading, ike_action, ours, &local) &&
                 read_remote_claim(reading, peer, &remote);
    g_free(local.identity.text);
    ike->local_id = local.for_charon;
    ike->remote_id = remote.for_charon;
    ike->remote = remote.identity;
    return known;
}

const struct table_rules ike_identity_rules = {
    .table = &ipiaIkeIdentityTable,
    .links = (const struct link[]){{&ipiaIkeIdCredentialName, .table = &ipsaCredentialTable}, {0}},
    .optional = (const struct column *const[]){&ipiaIkeIdCredentialName, NULL},
};
