#include "ipsec_rows.h"

bool reading_finish(struct reading *reading, bool complete, struct action *action)
{
    if (complete) {
        bool log = reading->notices.inbound.wanted || reading->notices.outbound.wanted;
        *action =
            (struct action){VERDICT_PROTECT, log, reading->tunnel, .notices = reading->notices};
        return true;
    }
    tunnel_free(reading->tunnel);
    *action = (struct action){.verdict = VERDICT_DROP};
    return reading->incomplete;
}

void read_excerpt(const struct row *row, const struct column *column, struct excerpt *excerpt)
{
    int64_t size = row_number(row, column);
    if (size >= excerpt->size)
        *excerpt = (struct excerpt){true, (uint16_t)size};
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

bool check_df_handling(const struct row *row, const struct column *column, struct fault *fault)
{
    return row_number(row, column) != ipsaSaPreActDFHandling_set ||
           refuse(fault, row, column, "Linux cannot force the DF bit on. Use copy or clear.");
}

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
