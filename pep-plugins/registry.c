#include "plugin.h"

extern const struct plugin true_filter_plugin, classifier_plugin, compound_filter_plugin,
    range_filter_plugin, local_source_plugin, local_destination_plugin;
extern const struct plugin offset_filter_plugin, time_filter_plugin, ipso_filter_plugin;
extern const struct plugin compound_action_plugin;
extern const struct plugin accept_plugin, accept_log_plugin, drop_plugin, drop_log_plugin,
    static_sa_plugin, ike_plugin;
extern const struct plugin phase1_filter_plugin, phase2_filter_plugin, identity_filter_plugin,
    credential_filter_plugin, reject_plugin, reject_log_plugin, ike_action_plugin;
extern const struct plugin normalize_plugin, syn_guard_plugin, bandwidth_plugin;
extern const struct plugin rate_monitor_plugin, flood_source_plugin, flood_victim_plugin;

const struct plugin *const plugins[] = {
    &classifier_plugin,    &true_filter_plugin,     &compound_filter_plugin,
    &range_filter_plugin,  &offset_filter_plugin,   &time_filter_plugin,
    &ipso_filter_plugin,   &local_source_plugin,    &local_destination_plugin,
    &accept_plugin,        &accept_log_plugin,      &drop_plugin,
    &drop_log_plugin,      &compound_action_plugin, &static_sa_plugin,
    &ike_plugin,           &ike_action_plugin,      &phase1_filter_plugin,
    &phase2_filter_plugin, &identity_filter_plugin, &credential_filter_plugin,
    &reject_plugin,        &reject_log_plugin,      &normalize_plugin,
    &syn_guard_plugin,     &bandwidth_plugin,       &rate_monitor_plugin,
    &flood_source_plugin,  &flood_victim_plugin,    NULL,
};

const struct plugin *plugin_for(const struct column *column)
{
    const struct plugin *const *plugin = plugins;
    while (*plugin && (*plugin)->scalar != column && (*plugin)->table != column->table)
        plugin++;
    return *plugin;
}
