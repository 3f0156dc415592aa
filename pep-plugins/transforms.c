#include "transforms.h"

#include "strength.h"

enum { REPLAY_WINDOW_DEFAULT = 128, REPLAY_WINDOW_MAX = 4096 };
enum { IPCOMP_DEFLATE = 2 };

static uint64_t least_limit(uint64_t a, uint64_t b)
{
    return a == 0 || b == 0 ? a + b : MIN(a, b);
}

struct lifetime lifetime_least(struct lifetime a, struct lifetime b)
{
    return (struct lifetime){least_limit(a.seconds, b.seconds), least_limit(a.octets, b.octets)};
}

static struct lifetime lifetime_of(const struct row *row, const struct column *seconds,
                                   const struct column *kilobytes)
{
    return (struct lifetime){(uint64_t)row_number(row, seconds),
                             (uint64_t)row_number(row, kilobytes) * OCTETS_PER_KB};
}

static unsigned window_of(const struct row *row, const struct column *wanted,
                          const struct column *size)
{
    if (row_number(row, wanted) == TRUTH_FALSE)
        return 0;
    return row_number(row, size) != 0 ? (unsigned)row_number(row, size) : REPLAY_WINDOW_DEFAULT;
}

struct transform transform_of(const struct row *row)
{
    if (row_table(row) == &ipsaIpcompTransformTable)
        return (struct transform){
            .protocol = IPPROTO_COMP,
            .lifetime =
                lifetime_of(row, &ipsaIpcompTranMaxLifetimeSec, &ipsaIpcompTranMaxLifetimeKB),
        };
    if (row_table(row) == &ipsaAhTransformTable)
        return (struct transform){
            .protocol = IPPROTO_AH,
            .integrity = hash_for_esp((uint32_t)row_number(row, &ipsaAhTranAlgorithm)),
            .lifetime = lifetime_of(row, &ipsaAhTranMaxLifetimeSec, &ipsaAhTranMaxLifetimeKB),
            .replay_window =
                window_of(row, &ipsaAhTranReplayProtection, &ipsaAhTranReplayWindowSize),
        };
    return (struct transform){
        .protocol = IPPROTO_ESP,
        .cipher = cipher_for_esp((uint32_t)row_number(row, &ipsaEspTranCipherTransformId)),
        .key_bits = (unsigned)row_number(row, &ipsaEspTranCipherKeyLength),
        .integrity = hash_for_esp((uint32_t)row_number(row, &ipsaEspTranIntegrityAlgorithmId)),
        .lifetime = lifetime_of(row, &ipsaEspTranMaxLifetimeSec, &ipsaEspTranMaxLifetimeKB),
        .replay_window = window_of(row, &ipsaEspTranReplayPrevention, &ipsaEspTranReplayWindowSize),
    };
}

bool check_cipher_key(const struct row *row, const struct cipher *cipher, const struct column *bits,
                      const struct column *rounds, struct fault *fault)
{
    int64_t length = row_number(row, bits);
    if (length != 0 && !cipher_takes_key(cipher, (uint64_t)length))
        return refuse(fault, row, bits,
                      "the cipher has no key of that length. Use 128, 192 or 256 for AES and "
                      "Blowfish, without the salt, and 0 for the others.");
    return row_number(row, rounds) == 0 ||
           row_number(row, rounds) == cipher_rounds(cipher, (unsigned)length) ||
           refuse(fault, row, rounds, "the cipher's number of rounds is fixed. Use 0.");
}

static bool check_window(const struct row *row, const struct column *size, struct fault *fault)
{
    return transform_of(row).replay_window <= REPLAY_WINDOW_MAX ||
           refuse(fault, row, size, "is more than the kernel keeps. Use at most %d.",
                  REPLAY_WINDOW_MAX);
}

static bool refuse_hash(const struct row *row, const struct column *column, struct fault *fault)
{
    return refuse(fault, row, column,
                  "is missing or unknown, so packets could be forged. Use HMAC-SHA-256, -384 or "
                  "-512 (5, 6 or 7), or HMAC-SHA-1 (2).");
}

static bool check_esp(struct store *store, const struct row *row, struct fault *fault)
{
    const struct column *integrity = &ipsaEspTranIntegrityAlgorithmId;
    bool has_integrity = row_number(row, integrity) != 0;
    struct transform transform = transform_of(row);
    if (transform.cipher == NULL)
        return refuse(fault, row, &ipsaEspTranCipherTransformId,
                      "is unknown. Use AES-GCM (18, 19 or 20), ChaCha20-Poly1305 (28), AES-CBC "
                      "(12), AES-CTR (13) or NULL (11).");
    if (transform.cipher->icv_bits != 0 && has_integrity)
        return refuse(fault, row, integrity, "the cipher checks integrity by itself. Use 0.");
    if (transform.integrity == NULL && (has_integrity || transform.cipher->key_bits == 0))
        return refuse_hash(row, integrity, fault);
    return check_strength(store, row, fault) &&
           check_window(row, &ipsaEspTranReplayWindowSize, fault) &&
           check_cipher_key(row, transform.cipher, &ipsaEspTranCipherKeyLength,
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
    .check = check_esp,
};

static bool check_ah(struct store *store, const struct row *row, struct fault *fault)
{
    if (transform_of(row).integrity == NULL)
        return refuse_hash(row, &ipsaAhTranAlgorithm, fault);
    return check_strength(store, row, fault) &&
           check_window(row, &ipsaAhTranReplayWindowSize, fault);
}

const struct table_rules ah_transform_rules = {
    .table = &ipsaAhTransformTable,
    .optional =
        (const struct column *const[]){
            &ipsaAhTranMaxLifetimeSec,
            &ipsaAhTranMaxLifetimeKB,
            &ipsaAhTranReplayProtection,
            &ipsaAhTranReplayWindowSize,
            NULL,
        },
    .check = check_ah,
};

static bool check_ipcomp(struct store *store G_GNUC_UNUSED, const struct row *row,
                         struct fault *fault)
{
    return row_number(row, &ipsaIpcompTranAlgorithm) == IPCOMP_DEFLATE ||
           refuse(fault, row, &ipsaIpcompTranAlgorithm,
                  "Linux compresses with one algorithm only. Use DEFLATE (2).");
}

const struct table_rules ipcomp_transform_rules = {
    .table = &ipsaIpcompTransformTable,
    .fixed =
        (const struct fixed[]){
            {&ipsaIpcompTranPrivateAlgorithm, 0, "the agent has no private algorithm. Use 0."},
            {0},
        },
    .optional =
        (const struct column *const[]){
            &ipsaIpcompTranMaxLifetimeSec,
            &ipsaIpcompTranMaxLifetimeKB,
            &ipsaIpcompTranDictionarySize,
            NULL,
        },
    .check = check_ipcomp,
};
