/* The kernel's side of legacy iptables. The two families differ only in the layout of an entry, so
 * the structures and option numbers of IPv4 serve both. */
#pragma once

#include "netfilter/netfilter.h"

/* The tables that exist. */
GStrv xtables_names(enum family family);

/* Loads the family's module if need be. The kernel then loads the rest by itself. */
void xtables_load(enum family family);

/* An IPT_SO_GET_... or IPT_SO_SET_... option. These set errno. */
bool xtables_get(enum family family, int option, void *data, size_t size);
bool xtables_set(enum family family, int option, const void *data, size_t size);

/* A number that changes with the table's size and layout; 0 if there is no such table. Unlike
 * reading the table, it does not bring it into being. */
uint64_t xtables_shape(enum family family, const char *table);

/* Takes the lock that the iptables commands take. Close the result to release it; -1 on failure. */
int xtables_lock(GError **error);
