/* Sequences of SETs, from Net-SNMP's varbinds to the messages for the kernel and charon. */
#include "script.h"

#include "gateway.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GPtrArray) script = lines_of(data, size);
    gateway_wipe();
    g_assert_true(gateway_start());
    gateway_run(script);
    gateway_walk();
    gateway_stop();
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed)
{
    return lines_mutate(data, size, room, seed, script_edit);
}
