/* Instance identifiers: the index values of a row, encoded as RFC 2578 section 7.7 says. */
#include "base/hash.h"
#include "store/row.h"

void key_set(struct key *key, const uint32_t *ids, size_t length)
{
    key->length = MIN(length, KEY_MAX);
    if (key->length != 0)
        memcpy(key->ids, ids, key->length * sizeof *ids);
}

void key_add_number(struct key *key, uint32_t number)
{
    if (key->length < KEY_MAX) /* a key that long names no row anyway */
        key->ids[key->length++] = number;
}

void key_add_name(struct key *key, const char *name)
{
    key_add_number(key, (uint32_t)strlen(name));
    for (; *name; name++)
        key_add_number(key, (uint8_t)*name);
}

int instance_compare(const struct instance *a, const struct instance *b)
{
    size_t common = MIN(a->length, b->length);
    for (size_t i = 0; i < common; i++)
        if (a->ids[i] != b->ids[i])
            return a->ids[i] < b->ids[i] ? -1 : 1;
    return (a->length > b->length) - (a->length < b->length);
}

bool instance_starts_with(const struct instance *instance, const struct instance *start)
{
    return instance->length >= start->length &&
           instance_compare(&(struct instance){instance->ids, start->length}, start) == 0;
}

uint64_t instance_hash(const struct table *table, const uint32_t *ids, size_t length)
{
    return hash_bytes(table->id, ids, length * sizeof *ids);
}

static size_t part_length(const struct column *column, const uint32_t *part)
{
    return column_holds_bytes(column) ? 1 + (size_t)part[0] : 1;
}

size_t row_lookups(const struct row *row, uint64_t lookups[INDEX_MAX + 1])
{
    const struct table *table = row_table(row);
    const struct instance *instance = row_instance(row);
    size_t count = 0;
    for (size_t length = 0; count < MAX(table->index_count, 1); count++) {
        lookups[count] = instance_hash(table, instance->ids, length);
        if (count < table->index_count && length < instance->length)
            length += part_length(table->index[count], instance->ids + length);
    }
    lookups[count] = instance_hash(table, instance->ids, instance->length);
    return count + 1;
}

static const uint32_t *find_part(const struct table *table, const uint32_t *ids,
                                 const struct column *column)
{
    for (size_t i = 0; table->index[i] != column; i++) {
        g_assert(i + 1 < table->index_count);
        ids += part_length(table->index[i], ids);
    }
    return ids;
}

static struct name part_name(const uint32_t *part)
{
    struct name name;
    for (size_t i = 0; i < part[0]; i++)
        name.text[i] = (char)part[1 + i];
    name.text[part[0]] = '\0';
    return name;
}

static bool name_is_valid(const uint32_t *part)
{
    for (size_t i = 1; i <= part[0]; i++)
        if (part[i] == 0 || part[i] > UINT8_MAX)
            return false;
    struct name name = part_name(part);
    return g_utf8_validate(name.text, -1, NULL);
}

bool key_is_valid(const struct table *table, const struct key *key)
{
    if (table->index_count == 0)
        return key->length == 1 && key->ids[0] == 0;

    size_t at = 0;
    for (size_t i = 0; i < table->index_count; i++) {
        const struct column *column = table->index[i];
        const uint32_t *part = &key->ids[at];
        if (at == key->length || !column_allows(column, part[0]))
            return false;
        at += part_length(column, part);
        if (at > key->length || (column_holds_bytes(column) && !name_is_valid(part)))
            return false;
    }
    return at == key->length;
}

uint32_t key_index_number(const struct table *table, const struct key *key,
                          const struct column *column)
{
    return *find_part(table, key->ids, column);
}

uint32_t row_index_number(const struct row *row, const struct column *column)
{
    return *find_part(row_table(row), row_instance(row)->ids, column);
}

struct name row_index_name(const struct row *row, const struct column *column)
{
    return part_name(find_part(row_table(row), row_instance(row)->ids, column));
}

static void append_name(GString *text, const uint32_t *part)
{
    g_string_append(text, ".\"");
    for (size_t i = 1; i <= part[0]; i++) {
        if (part[i] < ' ' || part[i] == 0x7f || part[i] == '"')
            g_string_append_printf(text, "\\x%02x", part[i]);
        else
            g_string_append_c(text, (char)part[i]);
    }
    g_string_append_c(text, '"');
}

char *key_describe(const struct table *table, const struct key *key)
{
    GString *text = g_string_new(table->name);
    for (size_t at = 0, i = 0; at < key->length; i++) {
        const uint32_t *part = &key->ids[at];
        if (i < table->index_count && column_holds_bytes(table->index[i]) &&
            part[0] < key->length - at && name_is_valid(part)) {
            append_name(text, part);
            at += part[0];
        } else {
            g_string_append_printf(text, ".%u", part[0]);
        }
        at++;
    }
    return g_string_free(text, FALSE);
}
