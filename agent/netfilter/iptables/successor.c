#include "netfilter/iptables/successor.h"

#include "netfilter/iptables/kernel.h"

#include <errno.h>

struct jump {
    uint32_t end; /* of its entry, in the buffer */
    const char *chain;
};

struct successor {
    const struct image *image;
    struct table_copy *copy;
    GByteArray *buffer;
    struct ipt_getinfo info; /* of the new table */
    GArray *formers;         /* uint32_t, for each entry */
    GArray *jumps;           /* struct jump */
    GHashTable *starts;      /* the name of a chain -> the offset of its first rule */
};

struct successor *successor_new(const struct image *image, struct table_copy *copy)
{
    copy->seal = 0;
    struct successor *successor = g_new(struct successor, 1);
    *successor = (struct successor){
        .image = image,
        .copy = copy,
        .buffer = g_byte_array_set_size(copy->bytes, COPY_ORIGIN),
        .info = image->info,
        .formers = g_array_sized_new(FALSE, FALSE, sizeof(uint32_t), image->info.num_entries),
        .jumps = g_array_new(FALSE, FALSE, sizeof(struct jump)),
        .starts = g_hash_table_new(g_str_hash, g_str_equal),
    };
    return successor;
}

static uint32_t next_offset(const struct successor *successor)
{
    return successor->buffer->len - COPY_ORIGIN;
}

static void note_entry(struct successor *successor, uint32_t former, const char *callee)
{
    g_array_append_val(successor->formers, former);
    if (callee)
        g_array_append_val(successor->jumps, ((struct jump){successor->buffer->len, callee}));
}

static void add_label(struct successor *successor, const char *name)
{
    entry_add_label(successor->buffer, successor->image->family, name);
    note_entry(successor, NEW_RULE, NULL);
}

void successor_begin_chain(struct successor *successor, const char *name, int hook)
{
    if (hook != NOT_BUILT_IN) {
        successor->info.hook_entry[hook] = next_offset(successor);
        return;
    }
    add_label(successor, name);
    g_hash_table_insert(successor->starts, (char *)name, GUINT_TO_POINTER(next_offset(successor)));
}

void successor_add(struct successor *successor, const struct rule *rule, uint32_t former)
{
    entry_add_rule(successor->buffer, COPY_ORIGIN, successor->image->family, rule);
    note_entry(successor, former, rule_leads_to_chain(rule) ? rule->chain->name : NULL);
}

void successor_copy(struct successor *successor, const struct cursor *cursor)
{
    GByteArray *buffer = successor->buffer;
    const struct span *span = cursor->span;
    if (span->hook != NOT_BUILT_IN && cursor->position == span->rule_count)
        successor->info.underflow[span->hook] = next_offset(successor);
    g_byte_array_append(buffer, cursor->entry, (guint)cursor->view.size);
    if (cursor->view.jump != 0)
        entry_set_jump(buffer->data + buffer->len, next_offset(successor));
    note_entry(successor, span->index + cursor->position,
               cursor->callee ? cursor->callee->name : NULL);
}

static bool replace(struct successor *successor, struct xt_counters *counted)
{
    struct ipt_getinfo *info = &successor->info;
    GByteArray *buffer = successor->buffer;
    add_label(successor, XT_ERROR_TARGET); /* the end; a chain may have this name too */
    for (size_t i = 0; i < successor->jumps->len; i++) {
        const struct jump *jump = &g_array_index(successor->jumps, struct jump, i);
        entry_set_jump(buffer->data + jump->end,
                       GPOINTER_TO_UINT(g_hash_table_lookup(successor->starts, jump->chain)));
    }

    info->num_entries = successor->formers->len;
    info->size = next_offset(successor);
    struct ipt_replace *header = (void *)buffer->data;
    *header = (struct ipt_replace){.valid_hooks = info->valid_hooks,
                                   .num_entries = info->num_entries,
                                   .size = info->size,
                                   .num_counters = successor->image->info.num_entries,
                                   .counters = counted};
    memcpy(header->name, info->name, sizeof header->name);
    memcpy(header->hook_entry, info->hook_entry, sizeof header->hook_entry);
    memcpy(header->underflow, info->underflow, sizeof header->underflow);
    return xtables_set(successor->image->family, IPT_SO_SET_REPLACE, header, buffer->len);
}

/* The new table counts from zero. Should this fail, it is in force all the same. */
static void carry_counters(struct successor *successor, const struct xt_counters *counted)
{
    const GArray *formers = successor->formers;
    struct xt_counters_info *additions = copy_begin_seal(successor->copy);
    for (size_t i = 0; i < formers->len; i++)
        if (g_array_index(formers, uint32_t, i) != NEW_RULE)
            additions->counters[i] = counted[g_array_index(formers, uint32_t, i)];
    if (!copy_end_seal(successor->copy, additions))
        g_warning("the %s table lost its counters: %s", successor->copy->name, g_strerror(errno));
}

struct xt_counters *successor_commit(struct successor *successor)
{
    struct xt_counters *counted = g_new0(struct xt_counters, successor->image->info.num_entries);
    int failure = replace(successor, counted) ? 0 : errno;
    if (failure == 0) {
        successor->copy->info = successor->info;
        carry_counters(successor, counted);
    } else {
        g_clear_pointer(&counted, g_free);
    }

    g_array_unref(successor->formers);
    g_array_unref(successor->jumps);
    g_hash_table_unref(successor->starts);
    g_free(successor);
    errno = failure;
    return counted;
}
