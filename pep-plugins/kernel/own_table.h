/* An nftables table that one defence has to itself: "inet palisade-NAME". It stands beside either
 * back end, and an accept in it overrides no drop of the policy's. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct nftnl_rule;
struct own_table;

/* Priorities. The rules judge at -158 and -157 with nftables, and at -150 with iptables. */
enum {
    BEFORE_REASSEMBLY = -450,
    BEFORE_TRACKING = -300,
    BEFORE_RULES = -160,
    AFTER_RULES = -140,
};

/* These three fit `struct defence`. Closing leaves the kernel as it is. */
void *own_table_open(const char *name);
void own_table_close(void *data);
bool own_table_disturbed(void *data);

/* Starts an empty draft. */
void own_table_begin(struct own_table *table);

/* The draft replaces the kernel's table in one step; if it has no rules, the table is removed.
 * Counters go on from their totals, and sets start empty. */
bool own_table_commit(struct own_table *table, GError **error);

/* Each starts a chain, in any order. A hook costs nothing unless it gets a rule. */
void own_chain(struct own_table *table, const char *name);
void own_hook(struct own_table *table, const char *name, uint32_t hook, int32_t priority);

/* Starts a rule in the latest chain. steps.h fills it. */
void own_rule(struct own_table *table);
struct nftnl_rule *own_latest_rule(struct own_table *table);

/* A step that counts packets. Rules may share a name, and each has at most one. */
void own_counter(struct own_table *table, const char *name);

/* A set of 32-bit keys that packets fill. An element that has expired or was deleted keeps its
 * place for up to SWEEP_MS. */
enum { SWEEP_MS = 100 };
void own_set(struct own_table *table, const char *name, uint32_t size, uint32_t timeout_ms);

/* From the kernel, now. Zero for a name that it lacks. */
uint64_t own_table_packets(struct own_table *table, const char *counter);
uint32_t own_table_elements(struct own_table *table, const char *set);
