/* A row's columns as bytes, for the state file and the digest.
 *
 * A record is a run of fields in the machine's byte order: a 32-bit tag derived from the column's
 * name, a 32-bit size, and that many bytes (eight for a number). A column that a record lacks
 * takes its default, so a table can gain columns without a new format. */
#pragma once

#include "store/row.h"

uint32_t record_tag(const struct column *column);

/* Replaces the contents of `record`. */
void record_encode(const struct row *row, GByteArray *record);

/* NULL if the record is malformed, or has a column that this agent does not know. */
struct row *record_decode(const struct table *table, const struct key *key, const void *record,
                          size_t size);
