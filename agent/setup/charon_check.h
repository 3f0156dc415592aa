/* Checks the settings of charon that the agent relies on. It changes none. */
#pragma once

/* Warns of each one that is amiss. Returns the VICI socket if the files name one, or else NULL. */
char *charon_check(const char *strongswan_conf);
