/* Takes the place of charon's socket, and refuses the agent every other.
 *
 * It answers a command with the lines that follow "to COMMAND" in its script, or else with an empty
 * reply. Each line adds its bytes unchecked, so a script can be as malformed as it likes:
 *
 *   event NAME, reply    start a packet
 *   { NAME, }            a section
 *   [ NAME, - VALUE, ]   a list
 *   NAME=VALUE           a value
 *   raw TEXT             bytes in the packet, with C's escapes
 *   length N             a false length for the packet
 *
 * A name or a value may be @connection or @child, for the latest that the agent has loaded, or one
 * of certificates.h. */
#pragma once

#include "fuzz.h"

/* `script` may be NULL, and must last until the next reset. */
void charon_reset(const GPtrArray *script);

/* Sends the lines that follow "to nobody". */
void charon_announce(void);
