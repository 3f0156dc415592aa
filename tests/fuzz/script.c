#include "script.h"

#include "certificates.h"
#include "mib.h"
#include "store/row.h"

#include <string.h>

enum { LONGEST_VALUE = 1100 };

static const struct column *column_in(const char *line)
{
    static GHashTable *by_name;
    if (by_name == NULL) {
        by_name = g_hash_table_new(g_str_hash, g_str_equal);
        for (size_t i = 0; i < MIB_COLUMN_COUNT; i++)
            g_hash_table_insert(by_name, (char *)mib_columns[i]->name, (void *)mib_columns[i]);
    }
    g_autofree char *name = g_strndup(line, strcspn(line, ". "));
    return g_hash_table_lookup(by_name, name);
}

/* With its first dot. */
static char *index_in(const char *line)
{
    line += strcspn(line, ". ");
    return g_strndup(line, strcspn(line, " "));
}

static size_t read_instance(const char *text, oid ids[MAX_OID_LEN])
{
    const struct column *column = column_in(text);
    struct key key = {0};
    if (column != NULL)
        key_set(&key, column->oid, column->oid_length);
    g_autofree char *index = index_in(text);
    g_auto(GStrv) parts = g_strsplit(*index != '\0' ? index + 1 : "", ".", 0);
    for (char **part = parts; *part != NULL; part++) {
        if (**part == '"')
            key_add_name(&key, g_strdelimit(*part + 1, "\"", '\0'));
        else
            key_add_number(&key, (uint32_t)g_ascii_strtoull(*part, NULL, 10));
    }
    for (size_t i = 0; i < key.length; i++)
        ids[i] = key.ids[i];
    return key.length;
}

static GBytes *read_octets(const char *text)
{
    if (certificates_named(text) != NULL)
        return g_bytes_ref(certificates_named(text));
    if (!g_str_has_prefix(text, "0x"))
        return g_bytes_new_static(text, strlen(text));
    GByteArray *bytes = g_byte_array_new();
    for (text += 2; g_ascii_isxdigit(text[0]) && g_ascii_isxdigit(text[1]); text += 2) {
        uint8_t byte =
            (uint8_t)(g_ascii_xdigit_value(text[0]) << 4 | g_ascii_xdigit_value(text[1]));
        g_byte_array_append(bytes, &byte, 1);
    }
    return g_byte_array_free_to_bytes(bytes);
}

bool script_add_varbind(netsnmp_variable_list **list, const char *line)
{
    const struct column *column = column_in(line);
    const char *text = strchr(line, ' ');
    if (column == NULL || text == NULL)
        return false;
    text++;
    oid ids[MAX_OID_LEN];
    size_t length = read_instance(line, ids);
    netsnmp_variable_list *added = snmp_varlist_add_variable(list, ids, length, ASN_NULL, NULL, 0);
    if (column->syntax == SYNTAX_OID) {
        length = read_instance(text, ids);
        snmp_set_var_typed_value(added, ASN_OBJECT_ID, ids, length * sizeof *ids);
    } else if (column_holds_bytes(column)) {
        g_autoptr(GBytes) octets = read_octets(text);
        const void *bytes = g_bytes_get_data(octets, &length);
        snmp_set_var_typed_value(added, ASN_OCTET_STR, bytes, length);
    } else {
        snmp_set_var_typed_integer(added,
                                   column->syntax == SYNTAX_INTEGER ? ASN_INTEGER : ASN_UNSIGNED,
                                   (int32_t)g_ascii_strtoll(text, NULL, 10));
    }
    return true;
}

static const char *any_line(const GPtrArray *lines, GRand *rand)
{
    return lines->pdata[below(rand, lines->len)];
}

/* Mostly one that the column allows, and often at an edge. */
static int64_t any_number(const struct column *column, GRand *rand)
{
    struct bounds bounds = column->bounds[below(rand, column->bound_count)];
    int64_t near = bounds.min + below(rand, 1 + MIN(bounds.max - bounds.min, 32));
    int64_t far = bounds.min + g_rand_int(rand) % (1 + MIN(bounds.max - bounds.min, UINT32_MAX));
    int64_t numbers[] = {bounds.min, bounds.max, bounds.max + 1, near, near, near, far, 1, 2};
    return ONE_OF(rand, numbers);
}

static char *any_octets(const struct column *column, GRand *rand)
{
    static const char *const alphabets[] = {"00", "ff", "61", "002a2e2c3d5c2f31",
                                            "0123456789abcdef"};
    const char *alphabet = ONE_OF(rand, alphabets);
    int64_t size = any_number(column, rand);
    GString *text = g_string_new("0x");
    for (size = MIN(size, LONGEST_VALUE); size > 0; size--)
        g_string_append_len(text, alphabet + 2 * below(rand, strlen(alphabet) / 2), 2);
    return g_string_free(text, FALSE);
}

static char *any_pointer(const GPtrArray *lines, GRand *rand)
{
    static const char *const constants[] = {
        "spdTrueFilter.0",       "spdDropActionLog.0",    "spdAcceptAction.0",
        "ipiaIkePhase1Filter.0", "ipiaIkePhase2Filter.0", "ipiaRejectIKEActionLog.0",
    };
    const char *line = below(rand, 4) != 0 ? any_line(lines, rand) : ONE_OF(rand, constants);
    return g_strndup(line, strcspn(line, " "));
}

static char *any_value(const struct column *column, const GPtrArray *lines, GRand *rand)
{
    if (column->syntax == SYNTAX_OID)
        return any_pointer(lines, rand);
    if (!column_holds_bytes(column))
        return g_strdup_printf("%" G_GINT64_FORMAT, any_number(column, rand));
    const char *line = any_line(lines, rand);
    const char *name = strchr(line, '"');
    if (name != NULL && g_rand_boolean(rand))
        return g_strndup(name + 1, strcspn(name + 1, "\""));
    return strchr(line, ' ') != NULL && g_rand_boolean(rand) ? g_strdup(strchr(line, ' ') + 1)
                                                             : any_octets(column, rand);
}

static void copy_row(GPtrArray *lines, const struct table *table, const char *index, GRand *rand)
{
    g_autofree char *other = index_in(any_line(lines, rand));
    g_autofree char *next = g_strconcat(index, "1", NULL);
    const char *new_index = g_str_has_suffix(index, "\"") ? other : next;
    for (unsigned i = 0, count = lines->len; i < count; i++) {
        const char *line = lines->pdata[i];
        const struct column *column = column_in(line);
        g_autofree char *its = index_in(line);
        if (column != NULL && column->table == table && g_str_equal(its, index))
            g_ptr_array_add(lines,
                            g_strconcat(column->name, new_index, line + strcspn(line, " "), NULL));
    }
}

static const struct column *writable_in(const struct table *table, GRand *rand)
{
    const struct column *column = NULL;
    for (size_t tries = 0; tries < 20 && (column == NULL || column->access != ACCESS_WRITE);
         tries++)
        column = table->columns[below(rand, table->column_count)];
    return column;
}

void script_edit(GPtrArray *lines, unsigned at, GRand *rand)
{
    static const char *const ends[] = {"", "", "", "", "undo", "wait", "restart"};
    const struct column *column = column_in(lines->pdata[at]);
    g_autofree char *index = column != NULL ? index_in(lines->pdata[at]) : g_strdup(".0");
    const struct table *table = column != NULL ? column->table : &mib_scalars;
    if (below(rand, 8) == 0) {
        copy_row(lines, table, index, rand);
    } else {
        if (column == NULL || g_rand_boolean(rand))
            column = writable_in(table, rand);
        g_autofree char *value = any_value(column, lines, rand);
        char *line = g_strconcat(column->name, index, " ", value, NULL);
        if (below(rand, 3) == 0) { /* the later of two values holds */
            g_ptr_array_insert(lines, (int)at + 1, line);
            return;
        }
        g_ptr_array_add(lines, line);
    }
    g_ptr_array_add(lines, g_strdup(ONE_OF(rand, ends)));
}
