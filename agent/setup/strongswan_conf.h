/* Reads strongswan.conf, and the files that it includes. */
#pragma once

#include <glib.h>

struct strongswan_setting {
    char *value;
    char *place; /* FILE:LINE */
};

/* Maps each full name, such as "charon.plugins.vici.load", to the last struct strongswan_setting
 * that gives it a value. What a section inherits by reference is left out. */
GHashTable *strongswan_conf_read(const char *path, GError **error);
