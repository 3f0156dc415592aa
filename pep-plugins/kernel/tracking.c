#include "kernel/tracking.h"

bool check_tracking(const char *name, bool needed, const struct row *row,
                    const struct column *column, struct fault *fault)
{
    g_autofree char *path = g_strconcat("/proc/sys/net/netfilter/nf_conntrack_", name, NULL);
    g_autofree char *setting = NULL;
    /* Until the module is loaded there is no file, and its defaults are as needed. */
    if (!g_file_get_contents(path, &setting, NULL, NULL) || (setting[0] != '0') == needed)
        return true;
    return refuse(fault, row, column,
                  "cannot work while net.netfilter.nf_conntrack_%s is %d. Set that to %d.", name,
                  !needed, needed);
}
