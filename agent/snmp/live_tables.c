#include "snmp/live_tables.h"

#include "mib.h"
#include "snmp/capabilities.h"
#include "snmp/live_tunnels.h"

void add_row(struct store *store, const struct key *key, const struct cell *cells)
{
    const struct table *table = cells->column->table;
    g_autofree struct value *values = g_new0(struct value, table->column_count);
    for (; cells->column; cells++)
        values[cells->column->slot] = cells->value;
    g_free(store_swap(store, table, key, row_new(table, key, values)));
}

static void fill_exemptions(struct agent *agent, struct store *into)
{
    const GPtrArray *exemptions = agent->enforcer.plan->exemptions;
    for (uint32_t i = 0; i < exemptions->len; i++)
        add_row(into, &(struct key){1, {i + 1}},
                (struct cell[]){{&palisadeExemptionDescription, value_text(exemptions->pdata[i])},
                                {0}});
}

const struct live_table live_tables[] = {
    {&palisadeTunnelTable, fill_tunnels},
    {&palisadeSaTable, fill_sas},
    {&palisadeIkeSaTable, fill_ike_sas},
    {&palisadeChildSaTable, fill_child_sas},
    {&palisadeForeignTable, fill_foreign_connections},
    {&palisadeExemptionTable, fill_exemptions},
    {&palisadeCapabilityTable, capabilities_fill},
    {0},
};
