/* The kernel's matches and targets that the agent's own chains use. */
#pragma once

#include "netfilter/iptables/chain.h"

/* Where a box finds a packet's addresses, protocol and ports. */
enum view {
    VIEW_HEADER,
    /* In its flow: the source before SNAT and the destination after DNAT of the packet that began
     * it. Replies and ICMP errors then match whatever their flow matches. */
    VIEW_FLOW,
    VIEW_FLOW_REVERSED,
};

enum flow_fact {
    FLOW_ORIGINAL, /* the packet goes the way that the flow began */
    FLOW_REPLY,
    FLOW_FIRST_PACKET,
    FLOW_TRANSLATED,
    FLOW_FORWARDED_PORT, /* its destination is translated */
    FLOW_ERROR,          /* the packet is an ICMP error about it */
    FLOW_NOT_ERROR,
};

void if_box(struct draft *draft, const struct box *box, enum view view);
void if_flow(struct draft *draft, enum flow_fact fact); /* never true of an untracked packet */
void if_flow_mark(struct draft *draft, uint32_t bit);
void if_mark(struct draft *draft, uint32_t value, uint32_t mask);
void unless_mark(struct draft *draft, uint32_t value, uint32_t mask);
void if_syn(struct draft *draft, bool with_ack_too);
void if_icmp(struct draft *draft, uint8_t type, uint8_t code_min, uint8_t code_max);
void if_to_local_address(struct draft *draft);
void if_under_sa(struct draft *draft, bool inbound, uint32_t reqid);

void then_mark(struct draft *draft, uint32_t value, uint32_t mask);
void then_mark_flow(struct draft *draft, uint32_t bit);
void then_log(struct draft *draft, const char *prefix); /* at a limited rate */
void then_limit_mss(struct draft *draft, unsigned mss); /* 0: to fit the path */
void then_keep_source(struct draft *draft);             /* so that no later rule translates it */
