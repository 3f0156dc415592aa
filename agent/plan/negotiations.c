#include "plan/negotiations.h"

#include "ike_rows.h"
#include "plan/granularity.h"

#include <string.h>

enum { PORT_IKE = 500 };
enum { UNDECIDED_RULES_MAX = 1000 }; /* each nests the condition once more */

struct negotiation {
    struct planner *planner;
    struct arena *arena; /* for what is left to ask of the certificate */
    struct tunnel *tunnel;
    unsigned phase;
    enum direction direction;
};

/* Gives what takes the place of a box or a test. `if_unknown` is for one that has no answer. */
typedef const struct expr *answerer(const struct negotiation *negotiation, const struct expr *leaf,
                                    bool if_unknown);

static const struct expr *constant(bool truth)
{
    return truth ? &expr_true : &expr_false;
}

/* Unknown answers lean the whole expression towards `if_unknown`, so they flip under a negation. */
static const struct expr *rewrite(const struct negotiation *negotiation, answerer *answer,
                                  const struct expr *expr, bool if_unknown)
{
    if (expr->kind == EXPR_BOX || expr->kind == EXPR_TEST)
        return answer(negotiation, expr, if_unknown);
    if (expr->operand_count == 0)
        return expr;
    if (expr->kind == EXPR_NOT)
        return expr_not(negotiation->arena,
                        rewrite(negotiation, answer, expr->operands[0], !if_unknown));

    g_autofree const struct expr **parts = g_new(const struct expr *, expr->operand_count);
    for (size_t i = 0; i < expr->operand_count; i++)
        parts[i] = rewrite(negotiation, answer, expr->operands[i], if_unknown);
    return expr_join(negotiation->arena, expr->kind, parts, expr->operand_count);
}

static const struct expr *for_plain_packet(const struct negotiation *negotiation G_GNUC_UNUSED,
                                           const struct expr *leaf, bool if_unknown G_GNUC_UNUSED)
{
    return question_in(leaf) != NULL ? &expr_false : leaf;
}

/* A protected packet is what phase 2 negotiates for. */
static const struct expr *for_protected_packet(const struct negotiation *negotiation G_GNUC_UNUSED,
                                               const struct expr *leaf, bool if_unknown)
{
    const struct question *question = question_in(leaf);
    if (question == NULL)
        return leaf;
    return constant(question->topic == TOPIC_PHASE ? question->number == 2 : if_unknown);
}

const struct expr *negotiation_packet_filter(struct arena *arena, const struct expr *filter,
                                             bool protects)
{
    return rewrite(&(struct negotiation){.arena = arena},
                   protects ? for_protected_packet : for_plain_packet, filter, true);
}

static bool holds_address(const struct expr *leaf, enum end end, const struct address *address)
{
    return address_family(address) == leaf->family &&
           (bits_from_address(address) & bits_mask(leaf->box->length[end])) ==
               leaf->box->address[end];
}

static bool holds_gateway(const struct negotiation *negotiation, const struct expr *leaf,
                          enum end end)
{
    if (negotiation->tunnel->local.size != 0)
        return holds_address(leaf, end, &negotiation->tunnel->local);
    if (leaf->box->length[end] == 0)
        return true;
    const GArray *own = planner_host(negotiation->planner, HOST_ADDRESSES)->addresses;
    for (unsigned i = 0; i < own->len; i++) {
        if (holds_address(leaf, end, &g_array_index(own, struct address, i)))
            return true;
    }
    return false;
}

/* A negotiation is a datagram between the two ends' IKE ports. */
static bool answer_box(const struct negotiation *negotiation, const struct expr *leaf,
                       bool if_unknown)
{
    struct box datagram = BOX_ANY;
    datagram.protocol = IPPROTO_UDP;
    datagram.ports[SOURCE] = datagram.ports[DESTINATION] = (struct ports){PORT_IKE, PORT_IKE};
    bool inbound = negotiation->direction == INGRESS;
    if (!box_overlaps(leaf->box, &datagram) ||
        !holds_gateway(negotiation, leaf, inbound ? DESTINATION : SOURCE))
        return false;
    const struct address *peer = &negotiation->tunnel->peer;
    return peer->size != 0 ? holds_address(leaf, inbound ? SOURCE : DESTINATION, peer) : if_unknown;
}

static bool answer_time(struct planner *planner, const struct test *test)
{
    enum { DAY = 86400 };
    int64_t now = planner_now(planner, DAY);
    if (now <= test->max)
        planner_now(planner, now < test->min ? test->min - now : MIN(test->max - now, DAY) + 1);
    return test->min <= now && now <= test->max;
}

static const struct expr *answer_question(const struct negotiation *negotiation,
                                          const struct expr *leaf, bool if_unknown)
{
    const struct question *question = question_in(leaf);
    const struct ike *ike = &negotiation->tunnel->ike;
    if (question->topic == TOPIC_PHASE)
        return constant(question->number == negotiation->phase);
    if (question->topic == TOPIC_SECRET) {
        size_t size = 0;
        const void *key = ike->psk != NULL ? g_bytes_get_data(ike->psk, &size) : NULL;
        return constant(key != NULL &&
                        strcmp(digest_text_of(key, size).text, question->pattern) == 0);
    }
    bool about_identity = question->topic == TOPIC_IDENTITY;
    if (about_identity && question->number != ike->remote.type)
        return &expr_false;
    if (about_identity && !identity_is_pattern(&ike->remote))
        return constant(identity_matches(&ike->remote, question->number, question->pattern));
    if (ike->pki != NULL)
        return expr_test(negotiation->arena, leaf->family, leaf->test);

    /* Whoever holds a shared key can claim any identity that the peer's pattern takes. */
    return constant(about_identity &&
                    (if_unknown || strcmp(question->pattern, ike->remote.text) == 0));
}

static const struct expr *for_negotiation(const struct negotiation *negotiation,
                                          const struct expr *leaf, bool if_unknown)
{
    if (leaf->kind == EXPR_BOX)
        return constant(answer_box(negotiation, leaf, if_unknown));
    if (leaf->test->kind == TEST_IKE)
        return answer_question(negotiation, leaf, if_unknown);
    return constant(leaf->test->kind == TEST_TIME ? answer_time(negotiation->planner, leaf->test)
                                                  : if_unknown);
}

static void require(const struct negotiation *negotiation, const struct expr *condition,
                    const struct entry *culprit)
{
    struct tunnel *tunnel = negotiation->tunnel;
    if (condition == &expr_true)
        return;
    tunnel->ike.log_refusals |= culprit->action->verdict == VERDICT_DROP && culprit->action->log;
    if (condition == &expr_false)
        tunnel_obstruct(tunnel,
                        "the rule \"%s\" turns the peer away; change the rule, or the peer's row",
                        culprit->rule != NULL ? culprit->rule : "(missing)");
    else
        tunnel->ike.pki->condition =
            expr_and(negotiation->arena, tunnel->ike.pki->condition, condition);
}

static bool only_asks_ike(const struct expr *expr)
{
    for (size_t i = 0; i < expr->operand_count; i++) {
        if (!only_asks_ike(expr->operands[i]))
            return false;
    }
    return expr->asks_ike;
}

/* Packets were caught on the assumption that each part which asks only about IKE comes out as
 * `wanted`. The peer must make that true. */
static void require_assumptions(const struct negotiation *negotiation, const struct entry *entry,
                                const struct expr *expr, bool wanted)
{
    if (!expr->asks_ike)
        return;
    if (!only_asks_ike(expr)) {
        for (size_t i = 0; i < expr->operand_count; i++)
            require_assumptions(negotiation, entry, expr->operands[i],
                                wanted != (expr->kind == EXPR_NOT));
    } else if (rewrite(negotiation, for_protected_packet, expr, wanted) == constant(wanted)) {
        const struct expr *actual = rewrite(negotiation, for_negotiation, expr, !wanted);
        require(negotiation, wanted ? actual : expr_not(negotiation->arena, actual), entry);
    }
}

static void judge_protect_rule(struct negotiation *negotiation, const struct entry *entry)
{
    negotiation->phase = 2;
    for (size_t i = 0; action_tunnel(entry->action, i); i++) {
        negotiation->tunnel = action_tunnel(entry->action, i);
        if (negotiation->tunnel->obstacle == NULL)
            require_assumptions(negotiation, entry, entry->asked, true);
    }
}

static bool decides_negotiations(const struct entry *entry)
{
    const struct action *action = entry->action;
    return action->rejects_ike || action->keying != NULL ||
           (entry->asked->asks_ike && action->verdict != VERDICT_PROTECT);
}

static bool rejects(const struct action *action)
{
    return action->rejects_ike || (action->keying == NULL && action->verdict == VERDICT_DROP);
}

static bool stands_by(const struct action *action, const struct tunnel *tunnel)
{
    for (size_t i = 0; i < action->standby_count; i++)
        if (action->standby[i] == tunnel)
            return true;
    return false;
}

/* The first rule that matches decides. Going from the last, each overrides what follows it. */
static void judge_phase(const struct negotiation *negotiation, const GPtrArray *rules,
                        const struct row *ike_action)
{
    struct arena *arena = negotiation->arena;
    const struct expr *allowed = &expr_true;
    const struct entry *culprit = NULL;
    unsigned undecided = 0;
    for (unsigned i = rules->len; i-- > 0;) {
        const struct entry *entry = rules->pdata[i];
        bool rejecting = rejects(entry->action);
        if (!rejecting && entry->action->keying != NULL && entry->action->keying != ike_action &&
            !stands_by(entry->action, negotiation->tunnel))
            continue;
        const struct expr *matches = rewrite(negotiation, for_negotiation, entry->asked, rejecting);
        if (matches == &expr_false)
            continue;
        undecided = matches == &expr_true ? 0 : undecided + 1;
        if (undecided > UNDECIDED_RULES_MAX) {
            refuse(planner_fault(negotiation->planner), ike_action, NULL,
                   "more than %d rules ask about its peer's certificate. Join their filters.",
                   UNDECIDED_RULES_MAX);
            allowed = &expr_false;
        }
        culprit = rejecting || culprit == NULL ? entry : culprit;
        allowed = rejecting ? expr_and(arena, expr_not(arena, matches), allowed)
                            : expr_or(arena, matches, allowed);
    }
    require(negotiation, allowed, culprit);
}

static void judge_group(struct negotiation *negotiation, const struct bound_rules *bound,
                        const GPtrArray *negotiated)
{
    negotiation->direction = bound->direction;
    g_autoptr(GPtrArray) rules = g_ptr_array_new();
    for (unsigned i = 0; i < bound->entries->len; i++) {
        struct entry *entry = &g_array_index(bound->entries, struct entry, i);
        if (entry->action->tunnel != NULL && entry->asked->asks_ike)
            judge_protect_rule(negotiation, entry);
        if (decides_negotiations(entry))
            g_ptr_array_add(rules, entry);
    }
    for (unsigned i = 0; i < negotiated->len && rules->len > 0; i++) {
        struct tunnel *tunnel = negotiation->tunnel = negotiated->pdata[i];
        const struct row *ike_action =
            store_named(negotiation->planner->store, &ipiaIkeActionTable, tunnel->ike.name);
        for (negotiation->phase = 1; negotiation->phase <= 2 && tunnel->obstacle == NULL;
             negotiation->phase++)
            judge_phase(negotiation, rules, ike_action);
    }
}

/* A certificate that a row holds can be judged at once. */
static void judge_certificate(struct tunnel *tunnel, struct criteria *criteria)
{
    struct pki *pki = tunnel->ike.pki;
    pki->criteria = g_rc_box_acquire(criteria);
    if (pki->peer == NULL || tunnel->obstacle != NULL)
        return;
    g_autoptr(GPtrArray) chain =
        pki_chain(pki, material_certificate(pki->peer), pki->peer->certificates);
    const char *objection = pki_objection(pki, chain, &tunnel->ike.remote);
    if (objection != NULL)
        tunnel_obstruct(tunnel, "%s", objection);
}

void negotiations_plan(struct planner *planner, const struct bound_rules *bound, size_t count)
{
    g_autoptr(GPtrArray) negotiated = g_ptr_array_new();
    bool certified = false;
    for (unsigned i = 0; i < planner->plan->tunnels->len; i++) {
        struct tunnel *tunnel = planner->plan->tunnels->pdata[i];
        if (tunnel->kind == TUNNEL_NEGOTIATED)
            g_ptr_array_add(negotiated, tunnel);
        certified |= tunnel->ike.pki != NULL;
    }
    struct criteria *criteria = criteria_new();
    if (certified)
        read_revocations(planner->store, criteria);

    struct negotiation negotiation = {planner, criteria->arena};
    for (size_t i = 0; i < count; i++)
        judge_group(&negotiation, &bound[i], negotiated);
    for (unsigned i = 0; i < negotiated->len; i++) {
        struct tunnel *tunnel = negotiated->pdata[i];
        if (tunnel->ike.pki != NULL)
            judge_certificate(tunnel, criteria);
    }
    criteria_unref(criteria);

    granularity_plan(planner, negotiated, bound, count);
    autostart_mark(planner->store, negotiated);
}
