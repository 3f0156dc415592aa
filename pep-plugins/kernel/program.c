#include "kernel/program.h"

#include "base/error.h"

#include <errno.h>

enum { MOST_LOGGED = 1000 };

/* A warning may hold all the verifier's steps. Its reason comes last. */
G_GNUC_PRINTF(2, 0)
static int log_warning(enum libbpf_print_level level, const char *format, va_list arguments)
{
    if (level == LIBBPF_WARN) {
        g_autofree char *words = g_strdup_vprintf(format, arguments);
        size_t size = strlen(g_strchomp(words));
        g_message("%s", words + size - MIN(size, MOST_LOGGED));
    }
    return 0;
}

struct bpf_object *program_open(const struct bytecode *code, GError **error)
{
    libbpf_set_print(log_warning);
    struct bpf_object_open_opts options;
    memset(&options, 0, sizeof options); /* libbpf looks at the padding too */
    options.sz = sizeof options;
    options.object_name = code->name;
    struct bpf_object *object = bpf_object__open_mem(code->bytes, code->size, &options);
    if (object == NULL)
        fail(error, "libbpf cannot read the program %s: %s.", code->name, g_strerror(errno));
    return object;
}

bool program_load(struct bpf_object *object, GError **error)
{
    int result = bpf_object__load(object);
    return result == 0 ||
           fail(error,
                "the kernel refused the eBPF program %s: %s. It needs Linux 5.17, and CAP_BPF.",
                bpf_object__name(object), g_strerror(-result));
}

int program_fd(const struct bpf_object *object, const char *function)
{
    return bpf_program__fd(bpf_object__find_program_by_name(object, function));
}

uint64_t program_total(const struct bpf_object *object, const char *map, uint32_t index)
{
    size_t cpus = (size_t)MAX(libbpf_num_possible_cpus(), 1);
    g_autofree uint64_t *shares = g_new0(uint64_t, cpus);
    bpf_map__lookup_elem(bpf_object__find_map_by_name(object, map), &index, sizeof index, shares,
                         cpus * sizeof *shares, 0);
    uint64_t total = 0;
    for (size_t cpu = 0; cpu < cpus; cpu++)
        total += shares[cpu];
    return total;
}
