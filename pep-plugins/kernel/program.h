/* eBPF programs. meson compiles each NAME.bpf.c that it lists into `struct bytecode NAME_bytecode`.
 *
 * The agent holds CAP_BPF but not CAP_PERFMON, so the verifier is at its strictest. */
#pragma once

#include <bpf/libbpf.h>
#include <glib.h>
#include <stdbool.h>

struct bytecode {
    const char *name;
    const unsigned char *bytes;
    size_t size;
};

/* Between these two, maps can be sized. What a rule uses outlives bpf_object__close(). */
struct bpf_object *program_open(const struct bytecode *code, GError **error);
bool program_load(struct bpf_object *object, GError **error);

int program_fd(const struct bpf_object *object, const char *function);

/* The sum of an element of a per-CPU array of 64-bit counters. */
uint64_t program_total(const struct bpf_object *object, const char *map, uint32_t index);
