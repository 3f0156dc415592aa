/* Why a negotiation failed, in an operator's words. VICI tells that only through charon's log. */
#pragma once

extern const char failure_silence[], failure_unapproved[];

/* Gives a constant, which may be one of those above; or NULL if the line tells of no failure. */
const char *failure_in_log(const char *line);
