/* Every field is treated as a string of bits, and a candidate is a prefix of one field. Cuts then
 * fall on boundaries that do not depend on the exact number of terms, so a small change to the
 * policy leaves most of the tree as it was. */
#include "plan/cut.h"

#include <glib.h>

enum { PORT_BITS = 16, PROTOCOL_COUNT = 256 };

struct stem {
    bits128 bits;
    unsigned length;
};

struct search {
    const struct term *const *terms;
    size_t count;
    struct stem *stems; /* scratch */
    struct cut best;
};

/* A term on both sides is copied, so it counts against the cut a second time. */
static size_t badness(size_t inside, size_t outside, size_t count)
{
    return MAX(inside, outside) + (inside + outside - count);
}

static struct stem common_stem(const struct stem *stems, size_t count)
{
    unsigned length = stems[0].length;
    bits128 differing = 0;
    for (size_t i = 1; i < count; i++) {
        length = MIN(length, stems[i].length);
        differing |= stems[i].bits ^ stems[0].bits;
    }
    unsigned agreeing = bits_common_length(differing, 0);
    length = MIN(length, agreeing);
    return (struct stem){stems[0].bits & bits_mask(length), length};
}

/* Keeps the stems in the fuller half of `parent`, and counts those that are `parent` itself. */
static size_t keep_fuller_half(struct stem *stems, size_t count, struct stem parent, size_t *wider)
{
    size_t halves[2] = {0, 0};
    for (size_t i = 0; i < count; i++) {
        if (stems[i].length == parent.length)
            ++*wider;
        else
            halves[(stems[i].bits >> (127 - parent.length)) & 1]++;
    }
    unsigned fuller = halves[1] > halves[0];
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (stems[i].length > parent.length &&
            ((stems[i].bits >> (127 - parent.length)) & 1) == fuller)
            stems[kept++] = stems[i];
    return kept;
}

/* Walks down the binary trie of the stems, always into the fuller half, and returns the prefix on
 * the way that divides `total` terms best. Terms without a stem are outside every prefix. */
static struct stem balance(struct stem *stems, size_t count, size_t total)
{
    struct stem best = {0};
    size_t least = SIZE_MAX;
    for (size_t wider = 0; count != 0;) {
        struct stem prefix = common_stem(stems, count);
        size_t inside = wider + count;
        size_t outside = total - count;
        if (prefix.length != 0 && inside < total && badness(inside, outside, total) < least) {
            least = badness(inside, outside, total);
            best = prefix;
        }
        if (inside <= outside && prefix.length != 0)
            break;
        count = keep_fuller_half(stems, count, prefix, &wider);
    }
    return best;
}

static void consider(struct search *search, const struct box *box)
{
    struct cut cut = {.box = *box};
    for (size_t i = 0; i < search->count; i++) {
        bool overlaps = box_overlaps(box, &search->terms[i]->box);
        cut.inside += overlaps;
        cut.outside += !overlaps || !box_contains(box, &search->terms[i]->box);
    }
    const struct cut *best = &search->best;
    if (cut.inside < search->count && cut.outside < search->count &&
        badness(cut.inside, cut.outside, search->count) <
            badness(best->inside, best->outside, search->count))
        search->best = cut;
}

static void consider_address(struct search *search, enum end end)
{
    for (size_t i = 0; i < search->count; i++) {
        const struct box *box = &search->terms[i]->box;
        search->stems[i] = (struct stem){box->address[end], box->length[end]};
    }
    struct stem stem = balance(search->stems, search->count, search->count);
    struct box box = BOX_ANY;
    box.address[end] = stem.bits;
    box.length[end] = (uint8_t)stem.length;
    if (stem.length != 0)
        consider(search, &box);
}

static struct stem port_stem(struct ports ports)
{
    bits128 min = (bits128)ports.min << (128 - PORT_BITS);
    unsigned length = bits_common_length(min, (bits128)ports.max << (128 - PORT_BITS));
    length = MIN(length, PORT_BITS);
    return (struct stem){min & bits_mask(length), length};
}

static void consider_port(struct search *search, enum end end, int16_t protocol)
{
    size_t count = 0;
    for (size_t i = 0; i < search->count; i++) {
        const struct box *box = &search->terms[i]->box;
        if (box->protocol == protocol || box->protocol == ANY_PROTOCOL)
            search->stems[count++] = port_stem(box->ports[end]);
    }
    struct stem stem = balance(search->stems, count, search->count);
    struct box box = BOX_ANY;
    box.protocol = protocol;
    box.ports[end].min = (uint16_t)(stem.bits >> (128 - PORT_BITS));
    box.ports[end].max = (uint16_t)(box.ports[end].min | UINT16_MAX >> stem.length);
    if (stem.length != 0)
        consider(search, &box);
}

static int16_t commonest_protocol(const struct search *search)
{
    uint32_t counts[PROTOCOL_COUNT] = {0};
    int16_t commonest = ANY_PROTOCOL;
    for (size_t i = 0; i < search->count; i++) {
        int16_t protocol = search->terms[i]->box.protocol;
        if (protocol == ANY_PROTOCOL)
            continue;
        counts[protocol]++;
        if (commonest == ANY_PROTOCOL || counts[protocol] > counts[commonest])
            commonest = protocol;
    }
    return commonest;
}

static bool is_good_enough(const struct search *search)
{
    return badness(search->best.inside, search->best.outside, search->count) * 5 <=
           search->count * 3;
}

bool cut_choose(const struct term *const *terms, size_t count, struct cut *best)
{
    g_autofree struct stem *stems = g_new(struct stem, count);
    struct search search = {terms, count, stems, {.inside = count, .outside = count}};
    consider_address(&search, DESTINATION);
    if (!is_good_enough(&search))
        consider_address(&search, SOURCE);

    struct box box = BOX_ANY;
    box.protocol = is_good_enough(&search) ? ANY_PROTOCOL : commonest_protocol(&search);
    if (box.protocol != ANY_PROTOCOL) {
        consider(&search, &box);
        consider_port(&search, DESTINATION, box.protocol);
        consider_port(&search, SOURCE, box.protocol);
    }
    *best = search.best;
    return best->inside < count;
}
