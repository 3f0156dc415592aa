/* The filters that are scalars: always true, and "an address of this gateway". */
#include "static_filters.h"

#include "mib.h"

static const struct expr *always(struct planner *planner G_GNUC_UNUSED,
                                 const struct row *row G_GNUC_UNUSED)
{
    return &expr_true;
}

const struct expr *own_address(struct planner *planner, enum end end)
{
    const GArray *addresses = planner_host(planner, HOST_ADDRESSES)->addresses;
    g_autofree const struct expr **hosts = g_new(const struct expr *, addresses->len);
    for (size_t i = 0; i < addresses->len; i++) {
        struct prefix host = prefix_of_host(&g_array_index(addresses, struct address, i));
        hosts[i] = expr_prefix(planner->arena, end, &host);
    }
    return expr_join(planner->arena, EXPR_OR, hosts, addresses->len);
}

static const struct expr *own_source(struct planner *planner, const struct row *row G_GNUC_UNUSED)
{
    return own_address(planner, SOURCE);
}

static const struct expr *own_destination(struct planner *planner,
                                          const struct row *row G_GNUC_UNUSED)
{
    return own_address(planner, DESTINATION);
}

const struct plugin true_filter_plugin = {.scalar = &spdTrueFilter, .filter = always};
const struct plugin local_source_plugin = {.scalar = &palisadeLocalSourceFilter,
                                           .filter = own_source};
const struct plugin local_destination_plugin = {.scalar = &palisadeLocalDestinationFilter,
                                                .filter = own_destination};
