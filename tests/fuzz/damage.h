/* Inputs whose lines each say "PLACE OFFSET OCTET": write that octet there, or with "cut" in its
 * stead, end the bytes there. An offset past the end starts again from the beginning. */
#pragma once

#include "fuzz.h"

void damage(const GPtrArray *lines, const char *place, GByteArray *bytes);

/* For a line_editor. */
void damage_add(GPtrArray *lines, GRand *rand, const char *place, size_t span);
