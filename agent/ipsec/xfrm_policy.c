#include "ipsec/xfrm_private.h"

#include "base/error.h"
#include "base/marks.h"

#include <errno.h>
#include <string.h>

G_STATIC_ASSERT(sizeof(struct policy_id) == 12 + 2 * sizeof(struct prefix));

static struct prefix read_prefix(const xfrm_address_t *address, uint16_t family, uint8_t length)
{
    return (struct prefix){xfrm_read_address(address, family), length};
}

static int collect(const struct nlmsghdr *message, void *policies)
{
    struct xfrm_userpolicy_info info;
    if (!xfrm_header(message, &info, sizeof info))
        return MNL_CB_OK;
    const struct xfrm_mark *mark = xfrm_attribute(message, sizeof info, XFRMA_MARK, sizeof *mark);
    const struct xfrm_user_tmpl *template =
        xfrm_attribute(message, sizeof info, XFRMA_TMPL, sizeof *template);
    if (mark == NULL)
        return MNL_CB_OK;

    struct kernel_policy policy = {
        .id.mark = *mark,
        .id.source = read_prefix(&info.sel.saddr, info.sel.family, info.sel.prefixlen_s),
        .id.destination = read_prefix(&info.sel.daddr, info.sel.family, info.sel.prefixlen_d),
        .id.direction = info.dir,
        .index = info.index,
        .priority = info.priority,
    };
    if (template != NULL) {
        policy.tunnel = xfrm_tunnel_of(template->reqid);
        policy.transport = template->mode == XFRM_MODE_TRANSPORT;
    }
    if (template != NULL && !policy.transport) {
        policy.outer_source = xfrm_read_address(&template->saddr, template->family);
        policy.outer_destination = xfrm_read_address(&template->id.daddr, template->family);
    }
    if (policy.tunnel != 0 || (info.action == XFRM_POLICY_BLOCK && info.priority == PRIORITY_BLOCK))
        g_array_append_val((GArray *)policies, policy);
    return MNL_CB_OK;
}

GArray *xfrm_dump_policies(struct xfrm *xfrm, GError **error)
{
    g_autoptr(GArray) policies = g_array_new(FALSE, FALSE, sizeof(struct kernel_policy));
    int failure = xfrm_dump(xfrm, XFRM_MSG_GETPOLICY, collect, policies);
    if (failure == 0)
        return g_steal_pointer(&policies);
    fail(error, "cannot read the kernel's IPsec policies: %s", g_strerror(failure));
    return NULL;
}

/* Fills in place: the kernel compares selectors as bytes, padding included. */
static void write_selector(const struct policy_id *id, struct xfrm_selector *selector)
{
    selector->saddr = xfrm_address(&id->source.address);
    selector->daddr = xfrm_address(&id->destination.address);
    selector->prefixlen_s = id->source.length;
    selector->prefixlen_d = id->destination.length;
    selector->family = (uint16_t)address_af(&id->source.address);
}

bool xfrm_put_policy(struct xfrm *xfrm, const struct kernel_policy *policy, GError **error)
{
    struct xfrm_userpolicy_info info;
    memset(&info, 0, sizeof info);
    write_selector(&policy->id, &info.sel);
    info.lft = xfrm_forever;
    info.priority = policy->priority;
    info.dir = (uint8_t)policy->id.direction;
    info.action = policy->tunnel != 0 ? XFRM_POLICY_ALLOW : XFRM_POLICY_BLOCK;

    struct nlmsghdr *request = xfrm_request(xfrm, XFRM_MSG_UPDPOLICY, &info, sizeof info);
    mnl_attr_put(request, XFRMA_MARK, sizeof policy->id.mark, &policy->id.mark);
    if (policy->tunnel != 0) {
        struct xfrm_user_tmpl template = {
            .id = {.daddr = xfrm_address(&policy->outer_destination), .proto = IPPROTO_ESP},
            .family = policy->transport ? info.sel.family
                                        : (uint16_t)address_af(&policy->outer_destination),
            .saddr = xfrm_address(&policy->outer_source),
            .reqid = tunnel_reqid(policy->tunnel),
            .mode = policy->transport ? XFRM_MODE_TRANSPORT : XFRM_MODE_TUNNEL,
            .aalgos = UINT32_MAX,
            .ealgos = UINT32_MAX,
            .calgos = UINT32_MAX,
        };
        mnl_attr_put(request, XFRMA_TMPL, sizeof template, &template);
    }
    int failure = xfrm_send(xfrm, NULL, NULL);
    return failure == 0 || fail(error, "the kernel refuses the IPsec policy from %s to %s: %s",
                                prefix_format(&policy->id.source).text,
                                prefix_format(&policy->id.destination).text, g_strerror(failure));
}

void xfrm_delete_policy(struct xfrm *xfrm, const struct kernel_policy *policy)
{
    struct xfrm_userpolicy_id id = {.index = policy->index, .dir = (uint8_t)policy->id.direction};
    struct nlmsghdr *request = xfrm_request(xfrm, XFRM_MSG_DELPOLICY, &id, sizeof id);
    mnl_attr_put(request, XFRMA_MARK, sizeof policy->id.mark, &policy->id.mark);
    int failure = xfrm_send(xfrm, NULL, NULL);
    if (failure != 0 && failure != ENOENT)
        g_warning("cannot delete the IPsec policy from %s to %s: %s",
                  prefix_format(&policy->id.source).text,
                  prefix_format(&policy->id.destination).text, g_strerror(failure));
}
