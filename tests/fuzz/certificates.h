/* A CA and one certificate from it, made for this process. */
#pragma once

#include <glib.h>

/* "@authority" and "@certificate" are in DER, and so is "@key", the latter's. NULL for others. */
GBytes *certificates_named(const char *name);
