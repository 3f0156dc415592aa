#include "store/row.h"

#include <string.h>

/* A value in four bytes. One that does not fit is among the row's bytes. */
struct cell {
    enum { CELL_ABSENT, CELL_SMALL, CELL_LARGE, CELL_BYTES } kind : 2;
    uint32_t
        content : 30; /* the number; or else the offset of a large one, or of a size and bytes */
};

enum { SMALL_LIMIT = 1 << 30 };

/* One allocation: this header, the cells, the instance, and then the bytes. Most columns of most
 * rows keep their initial value, and those have no cell. */
struct row {
    struct instance instance;
    const struct table *table;
    uint8_t places[]; /* for each column, 0 or its cell's distance from the row, in cells */
};

struct value value_number(int64_t number)
{
    return (struct value){.present = true, .number = number};
}

struct value value_truth(bool holds)
{
    return value_number(holds ? TRUTH_TRUE : TRUTH_FALSE);
}

struct value value_bytes(const void *data, size_t size)
{
    return (struct value){.present = true, .data = size ? data : "", .size = size};
}

struct value value_text(const char *text)
{
    return value_bytes(text, strlen(text));
}

struct value value_address_type(const struct address *address)
{
    if (address->size == 0)
        return value_number(INET_UNKNOWN);
    return value_number(address_family(address) == FAMILY_IPV4 ? INET_IPV4 : INET_IPV6);
}

bool value_has_bit(struct value bits, unsigned bit)
{
    return bit / 8 < bits.size && (((const uint8_t *)bits.data)[bit / 8] & 0x80U >> bit % 8) != 0;
}

struct value value_address(const struct address *address)
{
    return value_bytes(address->bytes, address->size);
}

const char *value_as_text(struct value octets)
{
    return octets.size != 0 && memchr(octets.data, '\0', octets.size) == NULL ? octets.data : "";
}

bool value_equal(struct value a, struct value b)
{
    return a.present == b.present && a.number == b.number && a.size == b.size &&
           (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

bool column_allows(const struct column *column, int64_t number_or_size)
{
    for (size_t i = 0; i < column->bound_count; i++)
        if (column->bounds[i].min <= number_or_size && number_or_size <= column->bounds[i].max)
            return true;
    return column->bound_count == 0;
}

/* Leaves room for a NUL, and keeps the next value aligned in case it is an OID. */
static size_t padded(size_t size)
{
    return (size + sizeof(uint32_t)) & ~(sizeof(uint32_t) - 1);
}

static bool needs_cell(const struct column *column, struct value value)
{
    return value.present ? !value_equal(value, column->initial) : column->initial.present;
}

/* What a value that needs a cell takes beyond it. */
static size_t overflow(const struct column *column, struct value value)
{
    if (!value.present)
        return 0;
    if (column_holds_bytes(column))
        return sizeof(uint32_t) + padded(value.size);
    return value.number >= 0 && value.number < SMALL_LIMIT ? 0 : sizeof value.number;
}

static struct cell put_value(struct row *row, size_t offset, const struct column *column,
                             struct value value)
{
    char *room = (char *)row + offset;
    if (overflow(column, value) == 0)
        return (struct cell){value.present ? CELL_SMALL : CELL_ABSENT, (uint32_t)value.number};
    if (!column_holds_bytes(column)) {
        memcpy(room, &value.number, sizeof value.number);
        return (struct cell){CELL_LARGE, (uint32_t)offset};
    }
    memcpy(room, &(uint32_t){(uint32_t)value.size}, sizeof(uint32_t));
    if (value.size != 0)
        memcpy(room + sizeof(uint32_t), value.data, value.size);
    return (struct cell){CELL_BYTES, (uint32_t)offset};
}

struct row *row_new(const struct table *table, const struct key *key, const struct value *values)
{
    size_t place = (sizeof(struct row) + table->column_count - 1) / sizeof(struct cell) + 1;
    size_t ids_offset = place * sizeof(struct cell);
    size_t bytes = 0;
    g_assert(place + table->column_count <= UINT8_MAX);
    for (size_t i = 0; i < table->column_count; i++) {
        if (needs_cell(table->columns[i], values[i])) {
            ids_offset += sizeof(struct cell);
            bytes += overflow(table->columns[i], values[i]);
        }
    }

    size_t offset = ids_offset + key->length * sizeof(uint32_t);
    struct row *row = g_malloc0(offset + bytes);
    row->table = table;
    row->instance.ids = memcpy((char *)row + ids_offset, key->ids, key->length * sizeof(uint32_t));
    row->instance.length = key->length;
    for (size_t i = 0; i < table->column_count; i++) {
        if (needs_cell(table->columns[i], values[i])) {
            row->places[i] = (uint8_t)place;
            ((struct cell *)row)[place++] = put_value(row, offset, table->columns[i], values[i]);
            offset += overflow(table->columns[i], values[i]);
        }
    }
    return row;
}

void row_values(const struct row *row, struct value *values)
{
    for (size_t i = 0; i < row->table->column_count; i++)
        values[i] = row_value(row, row->table->columns[i]);
}

const struct table *row_table(const struct row *row)
{
    return row->table;
}

const struct instance *row_instance(const struct row *row)
{
    return &row->instance;
}

void row_key(const struct row *row, struct key *key)
{
    key_set(key, row->instance.ids, row->instance.length);
}

bool row_is_active(const struct row *row)
{
    return row->table->status == NULL || row_number(row, row->table->status) == ROW_ACTIVE;
}

bool row_is_persistent(const struct row *row)
{
    return row->table->storage == NULL || row_number(row, row->table->storage) != STORAGE_VOLATILE;
}

struct value row_value(const struct row *row, const struct column *column)
{
    g_assert(column->table == row->table);
    size_t place = row->places[column->slot];
    if (place == 0 && column->initial.present)
        return column->initial;
    struct cell cell = place ? ((const struct cell *)row)[place] : (struct cell){CELL_ABSENT};
    if (cell.kind == CELL_ABSENT)
        return (struct value){.data = ""};
    if (cell.kind == CELL_SMALL)
        return value_number(cell.content);
    const char *room = (const char *)row + cell.content;
    if (cell.kind == CELL_BYTES)
        return value_bytes(room + sizeof(uint32_t), *(const uint32_t *)room);
    struct value value = value_number(0);
    memcpy(&value.number, room, sizeof value.number);
    return value;
}

int64_t row_number(const struct row *row, const struct column *column)
{
    return row_value(row, column).number;
}

bool row_flag(const struct row *row, const struct column *column)
{
    return row_number(row, column) == TRUTH_TRUE;
}

const char *row_text(const struct row *row, const struct column *column)
{
    const char *text = row_value(row, column).data;
    return text ? text : "";
}

struct address row_address(const struct row *row, const struct column *column)
{
    struct value value = row_value(row, column);
    return address_from_bytes(value.data, value.size);
}
