#include "daemon/privileges.h"

#include "base/error.h"

#include <errno.h>
#include <sys/capability.h>
#include <sys/prctl.h>

static bool is_needed(const struct options *options, cap_value_t capability)
{
    switch (capability) {
    case CAP_NET_ADMIN:    /* netfilter, its packet log, and XFRM */
    case CAP_NET_RAW:      /* legacy iptables is read and written through a raw socket */
    case CAP_BPF:          /* a SET may turn on a defence that has an eBPF program */
    case CAP_DAC_OVERRIDE: /* the AgentX and VICI sockets may belong to their daemons' users */
        return true;
    case CAP_SYS_PTRACE: /* /proc shows another user's sockets, and so snmpd's ports, only thus */
        return options->snmp_ports->len == 0;
    default: /* CAP_SYS_MODULE too: the packet filter has loaded its modules by now */
        return false;
    }
}

static bool holds(cap_t state, cap_value_t capability)
{
    cap_flag_value_t value = CAP_CLEAR;
    cap_get_flag(state, capability, CAP_EFFECTIVE, &value);
    return value == CAP_SET;
}

static bool narrow(const struct options *options, cap_t held, cap_t kept)
{
    /* A service manager that withheld CAP_SETPCAP has chosen the bounding set itself. */
    bool may_bound = holds(held, CAP_SETPCAP);
    for (cap_value_t capability = 0; capability < cap_max_bits(); capability++) {
        if (!is_needed(options, capability)) {
            if (may_bound && cap_drop_bound(capability) != 0)
                return false;
        } else if (holds(held, capability)) {
            cap_set_flag(kept, CAP_PERMITTED, 1, &capability, CAP_SET);
            cap_set_flag(kept, CAP_EFFECTIVE, 1, &capability, CAP_SET);
        }
    }
    return cap_set_proc(kept) == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) == 0;
}

bool privileges_drop(const struct options *options, GError **error)
{
    cap_t held = cap_get_proc();
    cap_t kept = cap_init();
    bool dropped = (held && kept && narrow(options, held, kept)) ||
                   fail(error, "cannot give up capabilities: %s. Allow the agent capset and prctl.",
                        g_strerror(errno));
    cap_free(held);
    cap_free(kept);
    return dropped;
}
