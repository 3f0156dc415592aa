/* Net-SNMP's requests, turned into look-ups and commits. */
#pragma once

#include "snmp/netsnmp.h"

#include "snmp/lookup.h"

/* Gives the binding that instance and its value. */
void requests_bind(netsnmp_variable_list *binding, const struct found *found);

void requests_get(struct live *live, netsnmp_request_info *requests);
void requests_get_next(struct live *live, const struct instance *root,
                       netsnmp_request_info *requests);

/* One phase of a SET. Net-SNMP calls for each phase once for each subtree that the SET touches. */
void requests_set(struct agent *agent, netsnmp_agent_request_info *info,
                  netsnmp_request_info *requests);
