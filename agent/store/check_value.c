/* The checks of RFC 3416 section 4.2.5 that need only the one variable binding. */
#include "store/transaction.h"

#include <inttypes.h>

static char *describe_bounds(const struct column *column)
{
    GString *text = g_string_new("");
    for (size_t i = 0; i < column->bound_count; i++) {
        const struct bounds *bounds = &column->bounds[i];
        g_string_append_printf(text, "%s%" PRId64, i ? ", " : "", bounds->min);
        if (bounds->max != bounds->min)
            g_string_append_printf(text, "..%" PRId64, bounds->max);
    }
    return g_string_free(text, FALSE);
}

static bool check_syntax(const struct column *column, struct value value, struct fault *fault)
{
    bool bytes = column_holds_bytes(column);
    if (column->syntax != SYNTAX_OID &&
        !column_allows(column, bytes ? (int64_t)value.size : value.number)) {
        g_autofree char *allowed = describe_bounds(column);
        if (bytes)
            return refuse_as(fault, REFUSAL_WRONG_LENGTH, NULL, column,
                             "%zu octets do not fit. Give %s.", value.size, allowed);
        return refuse_as(fault, REFUSAL_WRONG_VALUE, NULL, column,
                         "%" PRId64 " is not allowed. Use %s.", value.number, allowed);
    }
    if (column->syntax == SYNTAX_TEXT && !g_utf8_validate_len(value.data, value.size, NULL))
        return refuse_as(fault, REFUSAL_WRONG_VALUE, NULL, column,
                         "is not text. Use UTF-8, without NUL.");
    return true;
}

static bool check_meaning(const struct table_rules *rules, const struct column *column,
                          struct value value, struct fault *fault)
{
    if (column == column->table->status && value.number == ROW_NOT_READY)
        return refuse_as(fault, REFUSAL_WRONG_VALUE, NULL, column,
                         "only the agent says notReady. Use notInService.");
    if (column == column->table->storage && value.number != STORAGE_VOLATILE &&
        value.number != STORAGE_NON_VOLATILE)
        return refuse_as(fault, REFUSAL_WRONG_VALUE, NULL, column,
                         "a manager's rows are volatile or nonVolatile. Use one of those.");
    for (const struct fixed *fixed = rules->fixed; fixed && fixed->column; fixed++)
        if (fixed->column == column && (value.number != fixed->number || value.size != 0))
            return refuse_as(fault, REFUSAL_WRONG_VALUE, NULL, column, "%s", fixed->why);
    return rules->check_value == NULL || rules->check_value(column, value, fault);
}

static bool check_instance(const struct column *column, const struct key *key, struct fault *fault)
{
    return key_is_valid(column->table, key) ||
           refuse_as(fault, REFUSAL_NO_CREATION, NULL, column,
                     "no such instance can exist. Give each part of the index, within its bounds; "
                     "a scalar's is 0.");
}

bool check_value(const struct store *store, const struct column *column, const struct key *key,
                 struct value value, struct fault *fault)
{
    const struct table_rules *rules = store_rules(store, column->table); /* none for a command */
    if (check_syntax(column, value, fault) &&
        (rules == NULL || check_meaning(rules, column, value, fault)) &&
        check_instance(column, key, fault))
        return true;
    fault->table = column->table;
    fault->key = *key;
    return false;
}
