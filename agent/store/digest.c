#include "store/digest.h"

#include "mib.h"
#include "store/record.h"

#include <string.h>

void digest_toggle(struct digest *digest, const struct row *row)
{
    if (row == NULL || row_table(row) == &palisadeKeyTable)
        return;
    const char *table = row_table(row)->name;
    const struct instance *instance = row_instance(row);
    g_autoptr(GByteArray) record = g_byte_array_new();
    record_encode(row, record);

    g_autoptr(GHmac) hmac = g_hmac_new(G_CHECKSUM_SHA256, digest->key, sizeof digest->key);
    g_hmac_update(hmac, (const guchar *)table, (gssize)strlen(table) + 1);
    g_hmac_update(hmac, (const guchar *)instance->ids,
                  (gssize)(instance->length * sizeof *instance->ids));
    g_hmac_update(hmac, record->data, record->len);

    uint8_t hash[DIGEST_SIZE];
    gsize size = sizeof hash;
    g_hmac_get_digest(hmac, hash, &size);
    for (size_t i = 0; i < DIGEST_SIZE; i++)
        digest->sum[i] ^= hash[i];
}

void digest_store(struct digest *digest, struct store *store)
{
    memset(digest->sum, 0, sizeof digest->sum);
    for (const struct table_rules *const *rules = store_catalog(store)->tables; *rules; rules++) {
        struct key key = {0};
        for (const struct row *row = NULL; (row = store_after(store, (*rules)->table, &key));) {
            digest_toggle(digest, row);
            row_key(row, &key);
        }
    }
}
