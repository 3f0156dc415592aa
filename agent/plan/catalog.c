#include "plan/catalog.h"

#include "mib.h"
#include "plan/groups.h"
#include "plan/selectors.h"

static bool may_point_at(enum pointer_kind kind, const struct column *column)
{
    const struct plugin *plugin = plugin_for(column);
    return plugin && (plugin->filter != NULL) == (kind == POINTER_FILTER);
}

const struct catalog *agent_catalog(void)
{
    static const struct table_rules *const own[] = {&scalar_rules, &endpoint_rules, &group_rules,
                                                    &rule_rules, &selector_rules};
    static const struct table_rules *tables[MIB_TABLE_COUNT + 1];
    static const struct catalog catalog = {tables, may_point_at};

    size_t count = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(own); i++)
        tables[count++] = own[i];
    for (const struct plugin *const *plugin = plugins; *plugin; plugin++) {
        for (const struct table_rules *const *rules = (*plugin)->rules; rules && *rules; rules++) {
            g_assert(count < MIB_TABLE_COUNT); /* one plugin serves a table, though many use it */
            tables[count++] = *rules;
        }
    }
    return &catalog;
}
