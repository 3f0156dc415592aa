#include "ipsec_rows.h"

enum { REPLAY_WINDOW_DEFAULT = 128, REPLAY_WINDOW_MAX = 4096 };

bool reading_finish(struct reading *reading, bool complete, struct action *action)
{
    if (complete) {
        *action = (struct action){VERDICT_PROTECT, reading->log_packets, reading->tunnel};
        return true;
    }
    tunnel_free(reading->tunnel);
    *action = (struct action){.verdict = VERDICT_DROP};
    return reading->incomplete;
}

const struct row *reading_follow(struct reading *reading, const struct row *row,
                                 const struct column *name, const struct table *table)
{
    const struct row *target = store_named(reading->store, table, row_text(row, name));
    reading->incomplete |= target == NULL;
    return target;
}

/* Scripts write "any address" both as no octets and as zeros. */
static struct address specific_address(const struct row *row, const struct column *column)
{
    struct address address = row_address(row, column);
    return address_equal(&address, &(struct address){.size = address.size}) ? (struct address){0}
                                                                            : address;
}

const struct row *read_peer(struct reading *reading, const struct row *row,
                            const struct column *name)
{
    const struct row *peer = reading_follow(reading, row, name, &ipsaPeerIdentityTable);
    if (peer != NULL) {
        reading->tunnel->peer = specific_address(peer, &ipsaPeerIdAddress);
        reading->tunnel->local = specific_address(peer, &palisadePeerLocalAddress);
    }
    return peer;
}

GBytes *read_secret(struct reading *reading, const struct row *credential)
{
    if (row_number(credential, &ipsaCredAdminStatus) == ipsaCredAdminStatus_enabled) {
        struct value secret = row_value(credential, &ipsaCredCredential);
        return secret_new(secret.size != 0 ? secret.data : "", secret.size);
    }
    if (reading->tunnel->obstacle == NULL)
        reading->tunnel->obstacle =
            g_strdup_printf("the credential \"%s\" is disabled; set its ipsaCredAdminStatus to "
                            "enabled",
                            row_index_name(credential, &ipsaCredName).text);
    return NULL;
}

bool check_df_handling(const struct row *row, const struct column *column, struct fault *fault)
{
    return row_number(row, column) != ipsaSaPreActDFHandling_set ||
           refuse(fault, row, column, "Linux cannot force the DF bit on. Use copy or clear.");
}

static bool rounds_are_standard(const struct cipher *cipher, int64_t bits, int64_t rounds)
{
    enum { CHACHA_ROUNDS = 20 };
    if (cipher->keys == KEYS_AES)
        return bits != 0 && rounds == 6 + bits / 32;
    return cipher->keys == KEYS_256 && rounds == CHACHA_ROUNDS;
}

bool check_cipher_key(const struct row *row, const struct cipher *cipher, const struct column *bits,
                      const struct column *rounds, struct fault *fault)
{
    int64_t length = row_number(row, bits);
    if (length != 0 && !cipher_takes_key(cipher, (uint64_t)length))
        return refuse(fault, row, bits,
                      "the cipher has no key of that length. Use 128, 192 or 256 for AES, without "
                      "the salt, and 0 for the others.");
    return row_number(row, rounds) == 0 ||
           rounds_are_standard(cipher, length, row_number(row, rounds)) ||
           refuse(fault, row, rounds, "the cipher's number of rounds is fixed. Use 0.");
}

static bool prevents_replay(const struct row *row)
{
    return row_number(row, &ipsaEspTranReplayPrevention) != TRUTH_FALSE;
}

struct transform transform_of(const struct row *row)
{
    unsigned window = (unsigned)row_number(row, &ipsaEspTranReplayWindowSize);
    if (window == 0)
        window = REPLAY_WINDOW_DEFAULT;
    return (struct transform){
        .cipher = cipher_for_esp((uint32_t)row_number(row, &ipsaEspTranCipherTransformId)),
        .key_bits = (unsigned)row_number(row, &ipsaEspTranCipherKeyLength),
        .integrity = hash_for_esp((uint32_t)row_number(row, &ipsaEspTranIntegrityAlgorithmId)),
        .lifetime.seconds = (uint64_t)row_number(row, &ipsaEspTranMaxLifetimeSec),
        .lifetime.octets = (uint64_t)row_number(row, &ipsaEspTranMaxLifetimeKB) * OCTETS_PER_KB,
        .replay_window = prevents_replay(row) ? window : 0,
    };
}

static uint64_t least_limit(uint64_t a, uint64_t b)
{
    return a == 0 || b == 0 ? a + b : MIN(a, b);
}

struct lifetime lifetime_least(struct lifetime a, struct lifetime b)
{
    return (struct lifetime){least_limit(a.seconds, b.seconds), least_limit(a.octets, b.octets)};
}

static bool check_transform(struct store *store G_GNUC_UNUSED, const struct row *row,
                            struct fault *fault)
{
    const struct column *integrity = &ipsaEspTranIntegrityAlgorithmId;
    struct transform transform = transform_of(row);
    if (transform.cipher == NULL)
        return refuse(fault, row, &ipsaEspTranCipherTransformId,
                      "is weak or unknown. Use AES-GCM (18, 19 or 20), ChaCha20-Poly1305 (28), "
                      "AES-CBC (12), AES-CTR (13) or NULL (11).");
    if (transform.cipher->icv_bits != 0 && row_number(row, integrity) != 0)
        return refuse(fault, row, integrity, "the cipher checks integrity by itself. Use 0.");
    if (transform.cipher->icv_bits == 0 && transform.integrity == NULL)
        return refuse(fault, row, integrity,
                      "is missing, weak or unknown, so packets could be forged. Use HMAC-SHA-256, "
                      "-384 or -512 (5, 6 or 7), or HMAC-SHA-1 (2).");
    if (transform.replay_window > REPLAY_WINDOW_MAX)
        return refuse(fault, row, &ipsaEspTranReplayWindowSize,
                      "is more than the kernel keeps. Use at most %d.", REPLAY_WINDOW_MAX);
    return check_cipher_key(row, transform.cipher, &ipsaEspTranCipherKeyLength,
                            &ipsaEspTranCipherKeyRounds, fault);
}

const struct table_rules esp_transform_rules = {
    .table = &ipsaEspTransformTable,
    .optional =
        (const struct column *const[]){
            &ipsaEspTranMaxLifetimeSec,
            &ipsaEspTranMaxLifetimeKB,
            &ipsaEspTranCipherKeyLength,
            &ipsaEspTranCipherKeyRounds,
            &ipsaEspTranIntegrityAlgorithmId,
            &ipsaEspTranReplayPrevention,
            &ipsaEspTranReplayWindowSize,
            NULL,
        },
    .check = check_transform,
};

static bool check_credential(struct store *store G_GNUC_UNUSED, const struct row *row,
                             struct fault *fault)
{
    return row_number(row, &ipsaCredType) == ipsaCredType_sharedSecret ||
           refuse(fault, row, &ipsaCredType,
                  "the agent has neither certificates nor Kerberos. Use sharedSecret.");
}

const struct table_rules credential_rules = {
    .table = &ipsaCredentialTable,
    .fixed =
        (const struct fixed[]){
            {&ipsaCredMngName, 0, "no service manages shared secrets. Leave this empty."},
            {0},
        },
    .optional =
        (const struct column *const[]){&ipsaCredCredential, &ipsaCredSize, &ipsaCredRemoteID, NULL},
    .secret = &ipsaCredCredential,
    .check = check_credential,
};

static bool check_peer(struct store *store G_GNUC_UNUSED, const struct row *row,
                       struct fault *fault)
{
    if (!check_address(row, &ipsaPeerIdAddressType, &ipsaPeerIdAddress, true, fault) ||
        !check_address(row, &palisadePeerLocalAddressType, &palisadePeerLocalAddress, true, fault))
        return false;
    uint8_t far = specific_address(row, &ipsaPeerIdAddress).size;
    uint8_t near = specific_address(row, &palisadePeerLocalAddress).size;
    return far == 0 || near == 0 || far == near ||
           refuse(fault, row, &palisadePeerLocalAddress,
                  "is not of the peer's family. Give one that is, or leave it empty.");
}

const struct table_rules peer_rules = {
    .table = &ipsaPeerIdentityTable,
    .links = (const struct link[]){{&ipsaPeerIdCredentialName, .table = &ipsaCredentialTable}, {0}},
    .optional =
        (const struct column *const[]){
            &ipsaPeerIdType,
            &ipsaPeerIdValue,
            &ipsaPeerIdAddressType,
            &ipsaPeerIdAddress,
            &ipsaPeerIdCredentialName,
            NULL,
        },
    .check = check_peer,
};
