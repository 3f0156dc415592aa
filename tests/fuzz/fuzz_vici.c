/* charon's replies and events, to an agent that has tunnels. An input is the mock's script. */
#include "gateway.h"
#include "mock_charon.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GPtrArray) script = lines_of(data, size);
    gateway_wipe();
    charon_reset(script);
    g_assert_true(gateway_start());
    g_autoptr(GPtrArray) tunnel =
        lines_in_corpus(g_ptr_array_find_with_equal_func(script, "to list-certs", g_str_equal, NULL)
                            ? "set/certificates"
                            : "set/negotiated");
    gateway_run(tunnel);
    gateway_wait();
    gateway_walk();
    gateway_stop();
    return 0;
}

static void edit(GPtrArray *lines, unsigned at, GRand *rand)
{
    static const char *const values[] = {
        "",
        "0",
        "-1",
        "4294967296",
        "99999999999999999999",
        "yes",
        "no",
        "::1",
        "0.0.0.0/0",
        "\xff",
        "DELETING",
        "CONNECTING",
        "INSTALLED",
        "palisade-x",
        "@connection",
        "@certificate",
    };
    static const char *const oddities[] = {"reply", "}", "[ child-sas", "length 600000",
                                           "length 1"};
    const char *line = lines->pdata[at];
    g_autofree char *large = g_strnfill(below(rand, 1000), 'x');
    const char *value = below(rand, 8) != 0 ? ONE_OF(rand, values) : large;
    int kept = (int)strcspn(line, "= ");
    if (line[kept] != '\0')
        lines_replace(lines, at, g_strdup_printf("%.*s%s", kept + 1, line, value));
    else
        g_ptr_array_insert(lines, (int)at, g_strdup(ONE_OF(rand, oddities)));
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed)
{
    return lines_mutate(data, size, room, seed, edit);
}
