#include "strength.h"

#include "transforms.h"

struct weakness {
    const struct column *column; /* NULL if there is none */
    const char *what, *instead;
};

static const struct weakness sound = {0};

static struct weakness of_group(const struct row *row, const struct column *column)
{
    uint32_t group = (uint32_t)row_number(row, column);
    if (!dh_group_is_weak(group))
        return sound;
    return (struct weakness){column, dh_group_keyword(group), "14 to 18, 19 to 21, 31 or 32"};
}

static struct weakness of_integrity(const struct row *row, const struct column *column)
{
    const struct hash *hash = transform_of(row).integrity;
    if (hash == NULL || !hash->weak)
        return sound;
    return (struct weakness){column, hash->keyword, "HMAC-SHA-256 (5)"};
}

static struct weakness of_ah(const struct row *row)
{
    return of_integrity(row, &ipsaAhTranAlgorithm);
}

static struct weakness of_esp(const struct row *row)
{
    struct transform transform = transform_of(row);
    const struct cipher *cipher = transform.cipher;
    if (cipher != NULL && cipher->weak)
        return (struct weakness){&ipsaEspTranCipherTransformId, cipher->keyword, "AES-GCM (20)"};
    if (cipher != NULL && cipher->icv_bits == 0 && transform.integrity == NULL)
        return (struct weakness){&ipsaEspTranIntegrityAlgorithmId,
                                 "encryption without integrity, whose packets could be forged,",
                                 "HMAC-SHA-256 (5)"};
    return of_integrity(row, &ipsaEspTranIntegrityAlgorithmId);
}

static struct weakness of_static_action(const struct row *row)
{
    if (row_text(row, &ipsaSaPreActIPCompTransformName)[0] == '\0' ||
        row_text(row, &ipsaSaPreActESPTransformName)[0] != '\0' ||
        row_text(row, &ipsaSaPreActAHTransformName)[0] != '\0')
        return sound;
    return (struct weakness){&ipsaSaPreActIPCompTransformName,
                             "IPComp alone, whose packets anyone can read or forge,",
                             "ESP with it"};
}

static struct weakness of_ike_proposal(const struct row *row)
{
    const struct cipher *cipher =
        cipher_for_ike((uint32_t)row_number(row, &ipiaIkePropCipherAlgorithm));
    const struct hash *hash = hash_for_ike((uint32_t)row_number(row, &ipiaIkePropHashAlgorithm));
    if (cipher != NULL && cipher->weak)
        return (struct weakness){&ipiaIkePropCipherAlgorithm, cipher->keyword, "AES-CBC (7)"};
    if (hash != NULL && hash->weak)
        return (struct weakness){&ipiaIkePropHashAlgorithm, hash->keyword, "SHA-256 (4)"};
    return of_group(row, &ipiaIkePropDhGroup);
}

static struct weakness of_ipsec_action(const struct row *row)
{
    bool own_group = row_flag(row, &ipiaIpsecActUsePfs) && !row_flag(row, &ipiaIpsecActUseIkeGroup);
    return own_group ? of_group(row, &ipiaIpsecActGroupId) : sound;
}

static const struct {
    const struct table *table;
    struct weakness (*find)(const struct row *row);
} finders[] = {
    {&ipsaAhTransformTable, of_ah},
    {&ipsaEspTransformTable, of_esp},
    {&ipsaSaPreconfiguredActionTable, of_static_action},
    {&ipiaIkeProposalTable, of_ike_proposal},
    {&ipiaIpsecActionTable, of_ipsec_action},
};

bool check_strength(struct store *store, const struct row *row, struct fault *fault)
{
    struct weakness found = sound;
    for (size_t i = 0; i < G_N_ELEMENTS(finders); i++) {
        if (finders[i].table == row_table(row))
            found = finders[i].find(row);
    }
    return found.column == NULL || row_flag(store_scalars(store), &palisadeWeakAlgorithms) ||
           refuse(fault, row, found.column,
                  "%s is weak. Use %s, or set palisadeWeakAlgorithms.0 to true.", found.what,
                  found.instead);
}

bool check_weak_opt_in(struct store *store, const struct row *scalars, struct fault *fault)
{
    if (row_flag(scalars, &palisadeWeakAlgorithms))
        return true;
    for (size_t i = 0; i < G_N_ELEMENTS(finders); i++) {
        store_each (row, store, finders[i].table, NULL) {
            struct weakness found = finders[i].find(row);
            if (found.column == NULL)
                continue;
            struct key key;
            row_key(row, &key);
            g_autofree char *place = key_describe(finders[i].table, &key);
            return refuse(fault, scalars, &palisadeWeakAlgorithms,
                          "cannot be false while %s is active: %s is weak. Change or destroy that "
                          "row.",
                          place, found.what);
        }
    }
    return true;
}
