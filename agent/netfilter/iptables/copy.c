#include "netfilter/iptables/copy.h"

#include "netfilter/iptables/kernel.h"

#include <errno.h>
#include <sys/mman.h>

enum {
    KEPT_BYTES = 16 << 20,
    READ_ATTEMPTS = 8, /* the table may change between learning its size and reading it */
    LABEL_ROOM = 256,
};

static bool get_entries(const struct table_copy *copy, struct ipt_get_entries *request)
{
    *request = (struct ipt_get_entries){.size = copy->info.size};
    g_strlcpy(request->name, copy->name, sizeof request->name);
    return xtables_get(copy->family, IPT_SO_GET_ENTRIES, request, sizeof *request + request->size);
}

bool copy_read(struct table_copy *copy)
{
    uint64_t seal = copy->seal;
    copy->seal = 0;
    copy->bytes = copy->bytes ? copy->bytes : g_byte_array_new();
    g_strlcpy(copy->info.name, copy->name, sizeof copy->info.name);
    for (int attempt = 0; attempt < READ_ATTEMPTS; attempt++) {
        if (!xtables_get(copy->family, IPT_SO_GET_INFO, &copy->info, sizeof copy->info))
            return false;
        g_byte_array_set_size(copy->bytes, COPY_ORIGIN + copy->info.size);
        copy->most_read = MAX(copy->most_read, copy->bytes->len);
        if (get_entries(copy, (struct ipt_get_entries *)(copy->bytes->data + COPY_ORIGIN) - 1)) {
            copy->seal = seal;
            return true;
        }
        if (errno != EAGAIN)
            return false;
    }
    return false;
}

static size_t additions_size(const struct table_copy *copy)
{
    return sizeof(struct xt_counters_info) + copy->info.num_entries * sizeof(struct xt_counters);
}

struct xt_counters_info *copy_begin_seal(struct table_copy *copy)
{
    const uint8_t *entries = copy->bytes->data + COPY_ORIGIN;
    const uint8_t *label = entries;
    size_t index = 0;
    for (; entry_view(label, copy->family).label == NULL; index++)
        label += entry_view(label, copy->family).size;
    uint64_t former = entry_counter(label, copy->family).packets; /* an earlier agent's seal */
    copy->seal_offset = (uint32_t)(label - entries);
    copy->seal = (uint64_t)g_random_int() << 32 | g_random_int() | 1;
    copy_put_away(copy); /* before more memory is taken */

    struct xt_counters_info *additions = g_malloc0(additions_size(copy));
    g_strlcpy(additions->name, copy->name, sizeof additions->name);
    additions->num_counters = copy->info.num_entries;
    additions->counters[index].pcnt = copy->seal - former;
    return additions;
}

bool copy_end_seal(struct table_copy *copy, struct xt_counters_info *additions)
{
    bool done = xtables_set(copy->family, IPT_SO_SET_ADD_COUNTERS, additions, additions_size(copy));
    g_free(additions);
    return done;
}

/* The kernel gives only whole tables, but does so entry by entry, and stops with EFAULT at a page
 * that it cannot write. Should one do otherwise, the seal is not found, and the table is read. */
bool copy_is_sealed(const struct table_copy *copy)
{
    if (copy->seal == 0)
        return false;
    size_t whole = sizeof(struct ipt_get_entries) + copy->info.size + LABEL_ROOM;
    size_t wanted = sizeof(struct ipt_get_entries) + copy->seal_offset + LABEL_ROOM;
    if (wanted > whole)
        return false;
    struct ipt_get_entries *request =
        mmap(NULL, whole, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (request == MAP_FAILED)
        return false;
    const uint8_t *label = (const uint8_t *)request->entrytable + copy->seal_offset;
    bool sealed = mprotect(request, wanted, PROT_READ | PROT_WRITE) == 0 &&
                  (get_entries(copy, request) || errno == EFAULT) &&
                  entry_counter(label, copy->family).packets == copy->seal;
    munmap(request, whole);
    return sealed;
}

void copy_put_away(struct table_copy *copy)
{
    if (copy->bytes && MAX(copy->bytes->len, copy->most_read) > KEPT_BYTES)
        copy_clear(copy);
}

void copy_clear(struct table_copy *copy)
{
    g_clear_pointer(&copy->bytes, g_byte_array_unref);
    copy->most_read = 0;
}
