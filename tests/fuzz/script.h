/* SETs as text. A line is a varbind, such as
 *
 *   spdGroupContComponentName."in".10 web
 *
 * whose value is a number, text, hex after "0x", an instance, or one of certificates.h. Any other
 * line ends the SET: see gateway_run(). */
#pragma once

#include "snmp/netsnmp.h"

#include "fuzz.h"

/* False unless the line is a varbind. */
bool script_add_varbind(netsnmp_variable_list **list, const char *line);

line_editor script_edit;
