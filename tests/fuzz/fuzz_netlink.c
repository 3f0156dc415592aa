/* The kernel's replies and events, damaged, to an agent that has SAs and rules that log. */
#include "base/host.h"
#include "damage.h"
#include "gateway.h"
#include "mock_kernel.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GPtrArray) damages = lines_of(data, size);
    gateway_wipe();
    kernel_reset(damages);
    host_free(host_read(true, NULL)); /* with nftables, the agent reads no routes */
    if (!gateway_start())
        return 0;
    g_autoptr(GPtrArray) tunnel = lines_in_corpus("set/static");
    gateway_run(tunnel);
    gateway_wait();
    gateway_walk();
    gateway_stop();
    return 0;
}

static void edit(GPtrArray *lines, unsigned at G_GNUC_UNUSED, GRand *rand)
{
    static const struct {
        const char *name;
        size_t size;
    } places[] = {
        {"link", 48},    {"address", 32}, {"route", 56},   {"sa", 512},
        {"sa", 512},     {"ack", 36},     {"policy", 400}, {"deletion", 268},
        {"expiry", 248}, {"done", 20},    {"packet", 100},
    };
    unsigned which = below(rand, G_N_ELEMENTS(places));
    damage_add(lines, rand, places[which].name, places[which].size);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed)
{
    return lines_mutate(data, size, room, seed, edit);
}
