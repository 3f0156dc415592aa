/* What the plan needs to know about the gateway itself. */
#pragma once

#include "base/address.h"

#include <glib.h>
#include <net/if.h>

struct interface {
    unsigned index, mtu;
    char name[IF_NAMESIZE];
};

struct route {
    struct prefix prefix;
    unsigned metric, interface;
};

struct host {
    GArray *interfaces; /* struct interface */
    GArray *addresses;  /* struct address */
    GArray *routes;     /* struct route, of the main table, the preferred ones first */
};

/* Routes can be many, so they are read only on request. */
struct host *host_read(bool with_routes, GError **error);
void host_free(struct host *host);

const struct interface *host_interface_numbered(const struct host *host, unsigned index);
const struct interface *host_interface_named(const struct host *host, const char *name);

enum host_change { HOST_INTERFACES = 1, HOST_ADDRESSES = 2, HOST_ROUTES = 4 };

/* Calls back from the default main context, with the changes ORed together. */
struct host_watch;
struct host_watch *host_watch_new(void (*changed)(unsigned changes, void *data), void *data,
                                  GError **error);
void host_watch_free(struct host_watch *watch);
