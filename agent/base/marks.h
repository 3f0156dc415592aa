/* How the agent divides the bits of the packet mark that it owns.
 *
 * A tunnel's number appears in two disjoint fields, because a packet that crosses a hub arrives
 * by one tunnel and leaves by another. Zero means no tunnel. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define MARKS_DEFAULT_MASK 0xffffff80U

struct marks {
    uint32_t all;
    uint32_t arrival;   /* the tunnel that decrypted the packet: its inbound SA sets this */
    uint32_t departure; /* the tunnel that must encrypt it: this selects the XFRM policy */

    /* These three carry questions and answers within one netfilter hook. */
    uint32_t ask_ingress;
    uint32_t ask_egress;
    uint32_t truth;

    /* With every bit of `departure`, this asks XFRM to choose a tunnel by its selectors alone.
     * It serves the first packet of a flow, which is marked before DNAT gives it its real
     * destination; netfilter checks the choice afterwards. */
    uint32_t undecided;

    uint32_t taken; /* within a hook: the table of recent changes has judged the packet */

    unsigned max_tunnel; /* tunnels are numbered from 1 to this */
};

/* Fails unless `mask` is one run of at least seven bits. */
bool marks_divide(uint32_t mask, struct marks *marks);

uint32_t marks_arrival(const struct marks *marks, unsigned tunnel);
uint32_t marks_departure(const struct marks *marks, unsigned tunnel);

/* XFRM states whose reqid is in this range are the agent's. */
enum { REQID_BASE = 0x50410000, REQID_LAST = REQID_BASE + 0xffff };

static inline uint32_t tunnel_reqid(unsigned tunnel)
{
    return REQID_BASE + tunnel;
}

/* The tunnel that has this reqid, or 0 if it is not the agent's. */
static inline unsigned reqid_tunnel(uint32_t reqid)
{
    return reqid > REQID_BASE && reqid <= REQID_LAST ? reqid - REQID_BASE : 0;
}
