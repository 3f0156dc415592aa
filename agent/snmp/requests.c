#include "snmp/requests.h"

#include "daemon/commit.h"
#include "mib.h"
#include "store/oid.h"

static const struct {
    u_char tag;
    const char *words;
} types[] = {
    [SYNTAX_INTEGER] = {ASN_INTEGER, "an INTEGER (i in snmpset)"},
    [SYNTAX_UNSIGNED] = {ASN_UNSIGNED, "an Unsigned32 (u in snmpset)"},
    [SYNTAX_TIMETICKS] = {ASN_TIMETICKS, "TimeTicks (t in snmpset)"},
    [SYNTAX_COUNTER32] = {ASN_COUNTER, "a Counter32"},
    [SYNTAX_COUNTER64] = {ASN_COUNTER64, "a Counter64"},
    [SYNTAX_OCTETS] = {ASN_OCTET_STR, "an OCTET STRING (s or x in snmpset)"},
    [SYNTAX_TEXT] = {ASN_OCTET_STR, "an OCTET STRING (s in snmpset)"},
    [SYNTAX_OID] = {ASN_OBJECT_ID, "an OBJECT IDENTIFIER (o in snmpset)"},
};

/* Net-SNMP keeps each 32-bit identifier in a long. */
static struct instance narrow(const oid *ids, size_t length, struct key *room)
{
    room->length = MIN(length, KEY_MAX);
    for (size_t i = 0; i < room->length; i++)
        room->ids[i] = (uint32_t)ids[i];
    return (struct instance){room->ids, room->length};
}

static size_t widen(oid *into, size_t at, const uint32_t *ids, size_t length)
{
    for (size_t i = 0; i < length && at < MAX_OID_LEN; i++)
        into[at++] = ids[i];
    return at;
}

/* A TimeStamp is 0 for what happened before snmpd last started. */
static u_long as_timestamp(int64_t monotonic)
{
    enum { TICK = G_USEC_PER_SEC / 100, JITTER = 25 * TICK };

    /* Each estimate of that start differs a little, and a poller would take that for a change. */
    static int64_t start;
    int64_t estimate = g_get_monotonic_time() - (int64_t)netsnmp_get_agent_uptime() * TICK;
    if (start == 0 || ABS(estimate - start) > JITTER)
        start = estimate;
    return monotonic != 0 && monotonic > start ? ((monotonic - start) / TICK) & UINT32_MAX : 0;
}

static void answer(netsnmp_variable_list *binding, const struct found *found)
{
    const struct column *column = found->column;
    u_char tag = types[column->syntax].tag;
    if (column->syntax == SYNTAX_OID) {
        oid ids[MAX_OID_LEN];
        size_t length = widen(ids, 0, found->value.data, found->value.size / sizeof(uint32_t));
        snmp_set_var_typed_value(binding, tag, ids, length * sizeof *ids);
    } else if (column_holds_bytes(column)) {
        snmp_set_var_typed_value(binding, tag, found->value.data, found->value.size);
    } else if (column->syntax == SYNTAX_COUNTER64) {
        uint64_t count = (uint64_t)found->value.number;
        struct counter64 halves = {count >> 32, count & UINT32_MAX};
        snmp_set_var_typed_value(binding, tag, &halves, sizeof halves);
    } else if (column == column->table->changed) {
        snmp_set_var_typed_integer(binding, tag, (long)as_timestamp(found->value.number));
    } else {
        snmp_set_var_typed_integer(binding, tag, found->value.number);
    }
}

void requests_bind(netsnmp_variable_list *binding, const struct found *found)
{
    oid ids[MAX_OID_LEN];
    size_t length = widen(ids, 0, found->column->oid, found->column->oid_length);
    snmp_set_var_objid(binding, ids, widen(ids, length, found->key.ids, found->key.length));
    answer(binding, found);
}

void requests_get(struct live *live, netsnmp_request_info *requests)
{
    for (netsnmp_request_info *request = requests; request; request = request->next) {
        netsnmp_variable_list *binding = request->requestvb;
        struct key room;
        struct instance name = narrow(binding->name, binding->name_length, &room);
        struct found found;
        enum lookup result = lookup_exact(live, &name, &found);
        if (result == LOOKUP_FOUND)
            answer(binding, &found);
        else
            netsnmp_request_set_error(request, result == LOOKUP_NO_OBJECT ? SNMP_NOSUCHOBJECT
                                                                          : SNMP_NOSUCHINSTANCE);
    }
}

void requests_get_next(struct live *live, const struct instance *root,
                       netsnmp_request_info *requests)
{
    for (netsnmp_request_info *request = requests; request; request = request->next) {
        netsnmp_variable_list *binding = request->requestvb;
        struct key room;
        struct instance name = narrow(binding->name, binding->name_length, &room);
        struct found found;
        if (!(request->inclusive && lookup_exact(live, &name, &found) == LOOKUP_FOUND) &&
            !lookup_next(live, &name, root, &found))
            continue; /* Net-SNMP goes on to the next subtree */
        requests_bind(binding, &found);
    }
}

static struct value value_of(const netsnmp_variable_list *binding, struct key *room)
{
    if (binding->type == ASN_OCTET_STR)
        return value_bytes(binding->val.string, binding->val_len);
    if (binding->type == ASN_INTEGER)
        return value_number((int32_t)*binding->val.integer);
    if (binding->type != ASN_OBJECT_ID)
        return value_number((uint32_t)*binding->val.integer);
    struct instance pointer = narrow(binding->val.objid, binding->val_len / sizeof(oid), room);
    return value_bytes(pointer.ids, pointer.length * sizeof *pointer.ids);
}

static bool take(struct agent *agent, const netsnmp_variable_list *binding, size_t position,
                 struct fault *fault)
{
    struct key room;
    struct key key;
    struct instance name = narrow(binding->name, binding->name_length, &room);
    const struct column *column = oid_split(&name, &key);
    if (column == NULL)
        return refuse_as(fault, REFUSAL_NOT_WRITABLE, NULL, NULL,
                         "variable %zu names no object of this agent. Check its OID.", position);
    if (column->access != ACCESS_WRITE)
        return refuse_as(fault, REFUSAL_NOT_WRITABLE, NULL, column, "cannot be set. Leave it out.");
    if (store_rules(agent->store, column->table) == NULL && column != &palisadeTunnelCommand)
        return refuse_as(fault, REFUSAL_NOT_WRITABLE, NULL, column,
                         "this agent does not enforce %s.", column->table->name);
    if (binding->type != types[column->syntax].tag)
        return refuse_as(fault, REFUSAL_WRONG_TYPE, NULL, column, "has the wrong type. Give %s.",
                         types[column->syntax].words);
    return commit_put(agent, column, &key, value_of(binding, &room), position, fault);
}

static void report(struct agent *agent, netsnmp_agent_session *session, size_t position,
                   const struct fault *fault)
{
    g_free(agent->last_error);
    agent->last_error = fault_describe(fault);
    g_message("refused a SET: %s", agent->last_error);
    netsnmp_request_set_error(&session->requests[position - 1], (int)fault->refusal);
}

static void take_all(struct agent *agent, netsnmp_agent_session *session)
{
    commit_begin(agent);
    struct fault fault;
    for (size_t position = 1; position <= (size_t)session->vbcount; position++) {
        if (!take(agent, session->requests[position - 1].requestvb, position, &fault)) {
            report(agent, session, position, &fault);
            return;
        }
    }
}

void requests_set(struct agent *agent, netsnmp_agent_request_info *info,
                  netsnmp_request_info *requests)
{
    /* The call that has the first variable does the phase for all of them. */
    netsnmp_agent_session *session = info->asp;
    if (requests != &session->requests[0])
        return;

    struct fault fault;
    bool done = true;
    if (info->mode == MODE_SET_RESERVE1)
        take_all(agent, session);
    else if (info->mode == MODE_SET_RESERVE2)
        done = commit_check(agent, &fault);
    else if (info->mode == MODE_SET_ACTION)
        done = commit_apply(agent, &fault);
    else if (info->mode == MODE_SET_UNDO)
        done = commit_undo(agent, &fault);

    if (!done)
        report(agent, session, commit_blame(agent, &fault), &fault);
    if (info->mode == MODE_SET_COMMIT || info->mode == MODE_SET_FREE || info->mode == MODE_SET_UNDO)
        commit_end(agent);
}
