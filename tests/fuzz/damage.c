#include "damage.h"

#include <string.h>

void damage(const GPtrArray *lines, const char *place, GByteArray *bytes)
{
    for (unsigned i = 0; lines != NULL && i < lines->len && bytes->len != 0; i++) {
        const char *line = lines->pdata[i];
        if (!g_str_has_prefix(line, place) || line[strlen(place)] != ' ')
            continue;
        char *rest = NULL;
        unsigned offset =
            (unsigned)(g_ascii_strtoull(line + strlen(place), &rest, 10) % bytes->len);
        if (strcmp(rest, " cut") == 0)
            g_byte_array_set_size(bytes, offset);
        else
            bytes->data[offset] = (uint8_t)g_ascii_strtoull(rest, NULL, 10);
    }
}

void damage_add(GPtrArray *lines, GRand *rand, const char *place, size_t span)
{
    unsigned offset = below(rand, span);
    unsigned octet = below(rand, g_rand_boolean(rand) ? 16 : 256);
    g_ptr_array_add(lines, below(rand, 8) == 0 ? g_strdup_printf("%s %u cut", place, offset)
                                               : g_strdup_printf("%s %u %u", place, offset, octet));
}
