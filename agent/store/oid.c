#include "store/oid.h"

#include "mib.h"

static bool falls_in(const struct instance *oid, const struct column *column)
{
    return instance_starts_with(oid, &(struct instance){column->oid, column->oid_length});
}

size_t oid_position(const struct instance *oid)
{
    size_t low = 0;
    size_t high = MIB_COLUMN_COUNT;
    while (low < high) {
        size_t middle = (low + high) / 2;
        const struct column *column = mib_columns[middle];
        struct instance start = {oid->ids, MIN(oid->length, column->oid_length)};
        if (instance_compare(&start, &(struct instance){column->oid, column->oid_length}) > 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const struct column *oid_split(const struct instance *oid, struct key *key)
{
    size_t position = oid_position(oid);
    if (position == MIB_COLUMN_COUNT || !falls_in(oid, mib_columns[position]))
        return NULL;
    const struct column *column = mib_columns[position];
    key_set(key, oid->ids + column->oid_length, oid->length - column->oid_length);
    return column;
}

const struct column *pointer_split(struct value pointer, struct key *key)
{
    const struct column *column =
        oid_split(&(struct instance){pointer.data, pointer.size / sizeof(uint32_t)}, key);
    if (column && column->table == &mib_scalars && key->length == 0)
        key_add_number(key, 0);
    return column;
}
