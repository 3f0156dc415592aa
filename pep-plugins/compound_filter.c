/* spdCompoundFilterTable and spdSubfiltersTable: AND and OR of other filters. */
#include "mib.h"
#include "plan/planner.h"

static const struct expr *lower(struct planner *planner, const struct row *row)
{
    g_autoptr(GPtrArray) parts = g_ptr_array_new();
    struct key name;
    row_key(row, &name);
    store_each (part, planner->store, &spdSubfiltersTable, &name) {
        const struct expr *expr = planner_filter(planner, part, &spdSubFiltSubfilter);
        if (row_flag(part, &spdSubFiltSubfilterIsNegated))
            expr = expr_not(planner->arena, expr);
        g_ptr_array_add(parts, (void *)expr);
    }
    bool is_and = row_number(row, &spdCompFiltLogicType) == spdCompFiltLogicType_and;
    return expr_join(planner->arena, is_and ? EXPR_AND : EXPR_OR,
                     (const struct expr *const *)parts->pdata, parts->len);
}

static const struct table_rules compound_rules = {
    .table = &spdCompoundFilterTable,
    .parts = &spdSubfiltersTable,
};

static const struct table_rules subfilter_rules = {
    .table = &spdSubfiltersTable,
    .links = (const struct link[]){{&spdSubFiltSubfilter, .pointer = POINTER_FILTER}, {0}},
};

const struct plugin compound_filter_plugin = {
    .table = &spdCompoundFilterTable,
    .rules = (const struct table_rules *const[]){&compound_rules, &subfilter_rules, NULL},
    .filter = lower,
};
