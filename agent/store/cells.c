#include "store/cells.h"

const struct catalog no_catalog = {.tables = (const struct table_rules *const[]){NULL}};

void add_row(struct store *store, const struct key *key, const struct cell *cells)
{
    const struct table *table = cells->column->table;
    g_autofree struct value *values = g_new0(struct value, table->column_count);
    for (; cells->column; cells++)
        values[cells->column->slot] = cells->value;
    g_free(store_swap(store, table, key, row_new(table, key, values)));
}
