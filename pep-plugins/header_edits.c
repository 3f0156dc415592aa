#include "header_edits.h"

#include "kernel/egress.h"
#include "kernel/program.h"

extern const struct bytecode header_edits_bytecode;

enum { PRIORITY = 4807 };

void header_edits_clear(struct header_edits *edits)
{
    g_clear_pointer(&edits->object, bpf_object__close);
}

bool header_edits_enforce(struct header_edits *edits, uint32_t wanted, GError **error)
{
    if (wanted == 0) {
        egress_detach(PRIORITY);
        header_edits_clear(edits);
        return true;
    }
    if (edits->object == NULL) {
        edits->object = program_open(&header_edits_bytecode, error);
        if (edits->object == NULL || !program_load(edits->object, error)) {
            header_edits_clear(edits);
            return false;
        }
    }
    bpf_map__update_elem(bpf_object__find_map_by_name(edits->object, "settings"), &(uint32_t){0},
                         sizeof(uint32_t), &wanted, sizeof wanted, BPF_ANY);
    return egress_attach(PRIORITY, program_fd(edits->object, "edit_headers"), error);
}

bool header_edits_disturbed(const struct header_edits *edits)
{
    return edits->object && !egress_is_everywhere(PRIORITY);
}

uint64_t header_edits_packets(const struct header_edits *edits, enum header_edit edit)
{
    return edits->object ? program_total(edits->object, "counters", edit) : 0;
}
