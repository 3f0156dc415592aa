#include "snmp/live_tables.h"

#include "mib.h"
#include "snmp/capabilities.h"
#include "snmp/live_tunnels.h"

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
