#include "plugin.h"

extern const struct plugin true_filter_plugin, classifier_plugin, compound_filter_plugin,
    range_filter_plugin, local_source_plugin, local_destination_plugin;
extern const struct plugin offset_filter_plugin, time_filter_plugin, ipso_filter_plugin;
extern const struct plugin accept_plugin, accept_log_plugin, drop_plugin, drop_log_plugin,
    static_sa_plugin, ike_plugin;

const struct plugin *const plugins[] = {
    &classifier_plugin,
    &true_filter_plugin,
    &compound_filter_plugin,
    &range_filter_plugin,
    &offset_filter_plugin,
    &time_filter_plugin,
    &ipso_filter_plugin,
    &local_source_plugin,
    &local_destination_plugin,
    &accept_plugin,
    &accept_log_plugin,
    &drop_plugin,
    &drop_log_plugin,
    &static_sa_plugin,
    &ike_plugin,
    NULL,
};

const struct plugin *plugin_for(const struct column *column)
{
    const struct plugin *const *plugin = plugins;
    while (*plugin && (*plugin)->scalar != column && (*plugin)->table != column->table)
        plugin++;
    return *plugin;
}
