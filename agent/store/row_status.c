#include "store/row_status.h"

#include <string.h>

static struct value none(const struct column *column)
{
    return column_holds_bytes(column) ? value_bytes("", 0) : value_number(0);
}

static void set_initial(const struct table_rules *rules, struct value *values)
{
    const struct table *table = rules->table;
    for (size_t i = 0; i < table->column_count; i++)
        values[i] = table->columns[i]->initial;
    for (const struct column *const *column = rules->optional; column && *column; column++)
        if (!values[(*column)->slot].present)
            values[(*column)->slot] = none(*column);
    for (const struct initial *initial = rules->initial; initial && initial->column; initial++)
        values[initial->column->slot] = value_number(initial->number);
    for (const struct fixed *fixed = rules->fixed; fixed && fixed->column; fixed++) {
        values[fixed->column->slot] = none(fixed->column);
        values[fixed->column->slot].number = fixed->number;
    }
}

static const struct column *first_missing(const struct table_rules *rules,
                                          const struct value *values)
{
    const struct table *table = rules->table;
    for (size_t i = 0; i < table->column_count; i++) {
        const struct column *column = table->columns[i];
        if (column->access == ACCESS_WRITE && column != table->status && !values[i].present &&
            !(rules->can_lack && rules->can_lack(column, values)))
            return column;
    }
    return NULL;
}

static bool refuse_step(const struct change *change, enum refusal refusal, struct fault *fault,
                        const char *reason)
{
    refuse_as(fault, refusal, NULL, change->table->status, "%s", reason);
    fault->table = change->table;
    fault->key = change->key;
    return false;
}

static bool check_existence(const struct change *change, int64_t asked, struct fault *fault)
{
    bool creates = asked == ROW_CREATE_AND_GO || asked == ROW_CREATE_AND_WAIT;
    if (change->before && creates)
        return refuse_step(change, REFUSAL_INCONSISTENT_VALUE, fault,
                           "the row exists already. Set its columns, or destroy it first.");
    if (change->before == NULL && !creates)
        return refuse_step(change, asked ? REFUSAL_INCONSISTENT_VALUE : REFUSAL_INCONSISTENT_NAME,
                           fault,
                           "the row does not exist. Set this to createAndGo or createAndWait.");
    return true;
}

static bool set_status(const struct table_rules *rules, const struct change *change, int64_t asked,
                       struct value *values, struct fault *fault)
{
    const struct column *status = change->table->status;
    const struct column *missing = first_missing(rules, values);
    bool active = asked == ROW_CREATE_AND_GO || asked == ROW_ACTIVE ||
                  (asked == 0 && row_is_active(change->before));
    if (missing && (active || asked == ROW_NOT_IN_SERVICE)) {
        g_autofree char *reason =
            g_strdup_printf("%s has no value. Set it first, or in the same SET.", missing->name);
        return refuse_step(change, REFUSAL_INCONSISTENT_VALUE, fault, reason);
    }

    values[status->slot] = value_number(active    ? ROW_ACTIVE
                                        : missing ? ROW_NOT_READY
                                                  : ROW_NOT_IN_SERVICE);
    return true;
}

bool row_status_step(const struct table_rules *rules, struct change *change, struct fault *fault)
{
    const struct table *table = change->table;
    int64_t asked = table->status ? change->values[table->status->slot].number : 0;
    if (asked == ROW_DESTROY)
        return true;
    if (!check_existence(change, asked, fault))
        return false;

    g_autofree struct value *values = g_new0(struct value, table->column_count);
    if (change->before)
        row_values(change->before, values);
    else
        set_initial(rules, values);
    for (size_t i = 0; i < table->column_count; i++)
        if (change->values[i].present)
            values[i] = change->values[i];

    if (table->status && !set_status(rules, change, asked, values, fault))
        return false;
    if (table->changed) /* read out relative to sysUpTime, which starts again with snmpd */
        values[table->changed->slot] = value_number(g_get_monotonic_time());
    change->after = row_new(table, &change->key, values);
    struct row *whole = rules->complete ? rules->complete(change->after) : NULL;
    if (whole) {
        g_free(change->after);
        change->after = whole;
    }
    return rules->check_edit == NULL || rules->check_edit(change->before, change->after, fault);
}
