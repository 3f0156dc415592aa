/* libip4tc and libip6tc behind one set of calls, and the kernel's side of legacy iptables. */
#pragma once

#include "netfilter/netfilter.h"

struct xtc_handle;

struct library {
    const char *command; /* the tool that lists these tables */
    struct xtc_handle *(*init)(const char *table);
    int (*commit)(struct xtc_handle *handle);
    void (*free)(struct xtc_handle *handle);
    const char *(*strerror)(int error);

    const char *(*first_chain)(struct xtc_handle *handle);
    const char *(*next_chain)(struct xtc_handle *handle);
    int (*is_chain)(const char *chain, struct xtc_handle *handle);
    int (*create_chain)(const char *chain, struct xtc_handle *handle);
    int (*flush_chain)(const char *chain, struct xtc_handle *handle);
    int (*delete_chain)(const char *chain, struct xtc_handle *handle);

    const void *(*first_rule)(const char *chain, struct xtc_handle *handle);
    const void *(*next_rule)(const void *entry, struct xtc_handle *handle);
    const char *(*target)(const void *entry, struct xtc_handle *handle);
    struct counter (*counter)(const void *entry);
    int (*insert_rule)(const char *chain, const void *entry, unsigned position,
                       struct xtc_handle *handle);
    int (*delete_rule)(const char *chain, unsigned position, struct xtc_handle *handle);
};

extern const struct library libraries[FAMILY_COUNT];

/* The tables that exist. */
GStrv xtables_names(enum family family);

/* Loads the family's module if need be. The kernel then loads the rest by itself. */
void xtables_load(enum family family);

/* A number that changes with the table's size and layout; 0 if there is no such table. Unlike any
 * call to the library, it does not bring the table into being. */
uint64_t xtables_shape(enum family family, const char *table);

/* Takes the lock that the iptables commands take. Close the result to release it; -1 on failure. */
int xtables_lock(GError **error);
