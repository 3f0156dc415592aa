#include "ipsec/coverage.h"

#include "ipsec/vici_message.h"

/* A selector that charon writes as a range, or with a protocol, is no prefix and holds nothing. */
static bool holds(const struct vici_node *selectors, const struct prefix *wanted)
{
    vici_each (item, selectors) {
        struct prefix agreed;
        if (item->text == NULL || !prefix_parse(item->text, &agreed) ||
            agreed.address.size != wanted->address.size || agreed.length > wanted->length)
            continue;
        struct prefix around = prefix_make(&wanted->address, agreed.length);
        if (address_equal(&around.address, &agreed.address))
            return true;
    }
    return false;
}

static bool is_carried(const GPtrArray *children, const struct prefix *near,
                       const struct prefix *far)
{
    for (unsigned i = 0; i < children->len; i++) {
        if (holds(vici_find(children->pdata[i], "local-ts"), near) &&
            holds(vici_find(children->pdata[i], "remote-ts"), far))
            return true;
    }
    return false;
}

char *coverage_gap(const struct tunnel *tunnel, const GPtrArray *children)
{
    if (tunnel->transport || tunnel->child.service.protocol != 0)
        return NULL; /* it is between two hosts, so there is no pair to leave out */
    g_autofree char *first = NULL;
    unsigned pairs = 0;
    unsigned missing = 0;
    for (unsigned i = 0; i < tunnel->local_selectors->len; i++) {
        const struct prefix *near = &g_array_index(tunnel->local_selectors, struct prefix, i);
        for (unsigned j = 0; j < tunnel->remote_selectors->len; j++) {
            const struct prefix *far = &g_array_index(tunnel->remote_selectors, struct prefix, j);
            if (near->address.size != far->address.size)
                continue;
            pairs++;
            if (!is_carried(children, near, far) && missing++ == 0)
                first =
                    g_strdup_printf("%s and %s", prefix_format(near).text, prefix_format(far).text);
        }
    }
    if (missing == 0)
        return NULL;
    return g_strdup_printf("no child SA carries all between %s (%u of %u pairs of selectors fall "
                           "short); give both ends the same networks",
                           first, missing, pairs);
}
