#include "snmp/lookup.h"

#include "mib.h"
#include "store/oid.h"

static struct store *rows_of(struct live *live, const struct column *column)
{
    return column && column->access != ACCESS_NONE ? live_rows(live, column->table) : NULL;
}

enum lookup lookup_exact(struct live *live, const struct instance *oid, struct found *found)
{
    found->column = oid_split(oid, &found->key);
    struct store *store = rows_of(live, found->column);
    if (store == NULL)
        return LOOKUP_NO_OBJECT;
    const struct row *row = store_get(store, found->column->table, &found->key);
    if (row == NULL)
        return LOOKUP_NO_INSTANCE;

    found->value = live_value(live, row, found->column);
    if (found->value.present)
        return LOOKUP_FOUND;
    return found->column->table == &mib_scalars ? LOOKUP_NO_OBJECT : LOOKUP_NO_INSTANCE;
}

/* Moves found->key on to the next row that has a value in found->column. */
static bool next_in_column(struct live *live, struct found *found)
{
    struct store *store = rows_of(live, found->column);
    const struct row *row = NULL;
    while (store && (row = store_after(store, found->column->table, &found->key))) {
        row_key(row, &found->key);
        found->value = live_value(live, row, found->column);
        if (found->value.present)
            return true;
    }
    return false;
}

bool lookup_next(struct live *live, const struct instance *oid, const struct instance *root,
                 struct found *found)
{
    if (instance_compare(oid, root) < 0)
        oid = root;
    if (oid_split(oid, &found->key) == NULL)
        found->key.length = 0;

    for (size_t position = oid_position(oid); position < MIB_COLUMN_COUNT; position++) {
        found->column = mib_columns[position];
        if (!instance_starts_with(&(struct instance){found->column->oid, found->column->oid_length},
                                  root))
            break;
        if (next_in_column(live, found))
            return true;
        found->key.length = 0;
    }
    return false;
}
