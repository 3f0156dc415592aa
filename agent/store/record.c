#include "store/record.h"

#include "base/hash.h"

struct field {
    uint32_t tag, size;
};

uint32_t record_tag(const struct column *column)
{
    return (uint32_t)hash_text(0, column->name);
}

void record_encode(const struct row *row, GByteArray *record)
{
    const struct table *table = row_table(row);
    g_byte_array_set_size(record, 0);
    for (size_t i = 0; i < table->column_count; i++) {
        const struct column *column = table->columns[i];
        struct value value = row_value(row, column);
        /* Leaving defaults out keeps the digest of a row the same when its table grows. */
        if (!value.present || column == table->changed || value_equal(value, column->initial))
            continue;
        bool bytes = column_holds_bytes(column);
        struct field field = {record_tag(column), (uint32_t)(bytes ? value.size : sizeof(int64_t))};
        g_byte_array_append(record, (const guint8 *)&field, sizeof field);
        g_byte_array_append(record, bytes ? value.data : &value.number, field.size);
    }
}

static bool decode_field(const struct table *table, struct field field, const uint8_t *data,
                         struct value *values)
{
    for (size_t i = 0; i < table->column_count; i++) {
        const struct column *column = table->columns[i];
        if (record_tag(column) != field.tag)
            continue;
        if (column_holds_bytes(column)) {
            values[i] = value_bytes(data, field.size);
            return column->syntax != SYNTAX_OID ||
                   (field.size % sizeof(uint32_t) == 0 && field.size <= KEY_MAX * sizeof(uint32_t));
        }
        if (field.size != sizeof(int64_t))
            return false;
        values[i] = value_number(0);
        memcpy(&values[i].number, data, sizeof(int64_t));
        return values[i].number == 0 || column_allows(column, values[i].number);
    }
    return false;
}

struct row *record_decode(const struct table *table, const struct key *key, const void *record,
                          size_t size)
{
    g_autofree struct value *values = g_new(struct value, table->column_count);
    for (size_t i = 0; i < table->column_count; i++)
        values[i] = table->columns[i]->initial;

    for (const uint8_t *at = record; size != 0;) {
        struct field field;
        if (size < sizeof field)
            return NULL;
        memcpy(&field, at, sizeof field);
        size_t length = sizeof field + field.size;
        if (length > size || !decode_field(table, field, at + sizeof field, values))
            return NULL;
        at += length;
        size -= length;
    }
    return row_new(table, key, values);
}
