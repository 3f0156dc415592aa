/* GET and GETNEXT, for every table alike. */
#pragma once

#include "snmp/live.h"

struct found {
    const struct column *column;
    struct key key;
    struct value value;
};

enum lookup { LOOKUP_FOUND, LOOKUP_NO_OBJECT, LOOKUP_NO_INSTANCE };

enum lookup lookup_exact(struct live *live, const struct instance *oid, struct found *found);

/* The first instance after `oid` that is within `root`. False if there is none. */
bool lookup_next(struct live *live, const struct instance *oid, const struct instance *root,
                 struct found *found);
