/* From an OID to the column that it falls in. */
#pragma once

#include "store/row.h"

/* The position in mib_columns of the column that `oid` falls in, or else of the first one after
 * it. That is MIB_COLUMN_COUNT past the last. */
size_t oid_position(const struct instance *oid);

/* The column that `oid` falls in, or NULL. `key` gets the rest of the OID. */
const struct column *oid_split(const struct instance *oid, struct key *key);

/* The same for a value of type OID. A scalar may be named without its instance. */
const struct column *pointer_split(struct value pointer, struct key *key);
