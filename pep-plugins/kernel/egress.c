#include "kernel/egress.h"

#include "base/error.h"
#include "base/host.h"
#include "kernel/program.h"

enum { LOOPBACK_INDEX = 1, HANDLE = 1 };

struct place {
    struct bpf_tc_hook hook;
    struct bpf_tc_opts filter;
};

static struct place *locate(struct place *place, const struct interface *interface,
                            enum bpf_tc_attach_point side, uint32_t priority)
{
    libbpf_set_print(NULL);          /* it warns of each filter that is not there */
    memset(place, 0, sizeof *place); /* and looks at the padding */
    place->hook.sz = sizeof place->hook;
    place->hook.ifindex = (int)interface->index;
    place->hook.attach_point = side;
    place->filter.sz = sizeof place->filter;
    place->filter.handle = HANDLE;
    place->filter.priority = priority;
    return place;
}

static bool is_at(struct place *place)
{
    return bpf_tc_query(&place->hook, &place->filter) == 0;
}

static bool attach(const struct interface *interface, uint32_t priority, int fd, GError **error)
{
    struct place place;
    bpf_tc_hook_create(&locate(&place, interface, BPF_TC_EGRESS, priority)->hook);
    place.filter.prog_fd = fd;
    place.filter.flags = BPF_TC_F_REPLACE;
    int result = bpf_tc_attach(&place.hook, &place.filter);
    if (result != 0)
        return fail(error, "tc refused a filter on %s: %s. The kernel needs cls_bpf and clsact.",
                    interface->name, g_strerror(-result));
    if (!is_at(locate(&place, interface, BPF_TC_INGRESS, priority)))
        return true;
    /* An ingress qdisc takes the filters of both sides for its own. */
    locate(&place, interface, BPF_TC_INGRESS, priority);
    bpf_tc_detach(&place.hook, &place.filter);
    return fail(error, "%s has an ingress qdisc. Replace it by clsact.", interface->name);
}

/* Empty if they cannot be read. */
static GArray *list_interfaces(GError **error)
{
    GArray *found = g_array_new(FALSE, FALSE, sizeof(struct interface));
    struct host *host = host_read(false, error);
    for (size_t i = 0; host && i < host->interfaces->len; i++)
        if (g_array_index(host->interfaces, struct interface, i).index != LOOPBACK_INDEX)
            g_array_append_val(found, g_array_index(host->interfaces, struct interface, i));
    g_clear_pointer(&host, host_free);
    return found;
}

bool egress_attach(uint32_t priority, int fd, GError **error)
{
    GError *first = NULL;
    g_autoptr(GArray) all = list_interfaces(&first);
    for (size_t i = 0; i < all->len; i++)
        attach(&g_array_index(all, struct interface, i), priority, fd, first ? NULL : &first);
    if (first == NULL)
        return true;
    g_propagate_error(error, first);
    return false;
}

void egress_detach(uint32_t priority)
{
    g_autoptr(GArray) all = list_interfaces(NULL);
    for (size_t i = 0; i < all->len; i++) {
        struct place place;
        locate(&place, &g_array_index(all, struct interface, i), BPF_TC_EGRESS, priority);
        bpf_tc_detach(&place.hook, &place.filter);
    }
}

bool egress_is_everywhere(uint32_t priority)
{
    g_autoptr(GArray) all = list_interfaces(NULL);
    struct place place;
    for (size_t i = 0; i < all->len; i++)
        if (!is_at(
                locate(&place, &g_array_index(all, struct interface, i), BPF_TC_EGRESS, priority)))
            return false;
    return true;
}
