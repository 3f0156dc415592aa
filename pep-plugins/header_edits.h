/* The normalizer's edits of flags and options, which recent kernels do not leave to nftables.
 */
#pragma once

enum header_edit { EDIT_DF, EDIT_RESERVED, EDIT_OPTIONS, EDIT_COUNT };

#ifndef __bpf__
#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct header_edits {
    struct bpf_object *object; /* NULL while none is wanted */
};

/* `wanted` has the bit 1 << edit for each. */
bool header_edits_enforce(struct header_edits *edits, uint32_t wanted, GError **error);
void header_edits_clear(struct header_edits *edits); /* leaves the kernel as it is */
bool header_edits_disturbed(const struct header_edits *edits);
uint64_t header_edits_packets(const struct header_edits *edits, enum header_edit edit);
#endif
