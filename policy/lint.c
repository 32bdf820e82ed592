#include "policy/lint.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"
#include "policy/explain.h"
#include "policy/host.h"
#include "policy/inspection.h"
#include "policy/review.h"
#include "policy/shared_hosts.h"

struct lint {
    const struct stack *stack;
    const struct linter *linter;
    bool stopped;
};

/* Returns true, for "it has warned". */
PRINTF(4, 5)
static bool warn(struct lint *lint, const struct rule *rule, const char *code, const char *format,
                 ...)
{
    struct warning warning = {.rule = &rule->origin, .code = code};
    char text[sizeof(warning.note.message)];
    va_list args;

    va_start(args, format);
    vsnprintf(text, sizeof(text), format, args);
    va_end(args);
    error_set(&warning.note, ERROR_INVALID, "%s:%u:%u: warning: \"%s\" %s",
              rule->origin.file ? rule->origin.file : "--allow", rule->origin.line,
              rule->origin.column, quoted(span_str(rule->text)).text, text);
    lint->stopped = lint->stopped || !lint->linter->warn(lint->linter->context, &warning);
    return true;
}

static bool is_only(const struct rule *rule, uint16_t port)
{
    return rule->ports.first == port && rule->ports.last == port;
}

static bool is_hidden_quic(const struct stack *stack, const struct rule *rule)
{
    const struct flow quic = {.proto = PROTO_UDP, .port = HTTPS_PORT};

    if (!is_only(rule, HTTPS_PORT) || rule->ports.protos != PROTO_BIT(PROTO_UDP))
        return false;
    for (const struct layer *layer = stack->layers; layer < stack->layers + stack->count; layer++)
        if ((layer->role == LAYER_OWN || !layer_is(layer, SETTING_AUDIT)) &&
            (layer_has_names(layer, SIDE_DENY, &quic) || layer_could_inspect(layer, HTTPS_PORT)))
            return true;
    return false;
}

static bool warn_of_no_effect(struct lint *lint, const struct rule *rule)
{
    static const char code[] = "never_applies";
    struct verdict why = {.reason = ""};

    if (stack_defeats(lint->stack, rule, &why))
        return warn(lint, rule, code, "never applies, as %s", verdict_grounds(&why).text);
    if (is_hidden_quic(lint->stack, rule))
        return warn(lint, rule, code,
                    "never applies, as QUIC is refused while any name is denied or inspected");
    if (span_is(rule_host(rule), "localhost"))
        return warn(lint, rule, code, "never applies, as localhost is the sandbox itself");
    if (layer_is(&lint->stack->layers[0], SETTING_DEFAULT_ALLOW) && !rule->opens_private &&
        !rule->request && !is_only(rule, DNS_PORT))
        return warn(lint, rule, code, "has no effect, as the default is allow");
    return false;
}

/* /\.example\.com$/ is written for a search, but no whole name starts with a dot. */
static bool warn_of_search(struct lint *lint, const struct rule *rule)
{
    if (rule->kind != RULE_PATTERN)
        return false;

    struct span pattern = span_skip(rule_host(rule), span_starts(rule_host(rule), "/^") ? 2 : 1);

    return span_starts(pattern, "\\.") && !span_has_any(pattern, "|") &&
           !span_has_any(span_head(span_skip(pattern, 2), 1), "?*{") &&
           warn(lint, rule, "never_applies",
                "never applies, as a pattern must match the whole name: start it with .*");
}

/* The flow to a rule's last port, if it is for one name. `name` is room for that. */
static bool flow_for(const struct rule *rule, struct hostname *name, struct flow *out)
{
    *out = (struct flow){
        .name = name, .guard = GUARD_NONE, .proto = PROTO_TCP, .port = rule->ports.last};
    return rule->kind == RULE_EXACT && hostname_parse(rule_host(rule), name);
}

/* A plain allow promises more than the request rules for its host leave it. */
static bool warn_of_inspection(struct lint *lint, const struct rule *rule)
{
    const struct layer *own = &lint->stack->layers[0];
    struct hostname name;
    struct flow flow;

    if (rule->request || rule->opens_private || !flow_for(rule, &name, &flow))
        return false;

    const struct rule *restriction = layer_restriction(own, &flow).rule;
    const struct rule *inspection = layer_inspection(own, &flow).rule;

    if (inspection && rule->ports.named_proto)
        return warn(lint, rule, "never_applies",
                    "admits no stream without a name, as the port is inspected for \"%s\"",
                    quoted(span_str(inspection->origin.text)).text);
    return restriction &&
           warn(
               lint, rule, "never_applies",
               "allows no request, as only rules with conditions, such as \"%s\", can for its host",
               quoted(span_str(restriction->origin.text)).text);
}

static bool has_literal_credential(const struct request_rule *request)
{
    for (size_t i = 0; i < request->injection_count; i++) {
        const struct injection *header = &request->injections[i];

        if (header->part_count == 1 && !header->parts[0].is_secret &&
            (strcasestr(header->name, "authorization") || strcasestr(header->name, "key") ||
             strcasestr(header->name, "token")))
            return true;
    }
    return false;
}

static void lint_request_rule(struct lint *lint, const struct rule *rule)
{
    const struct request_rule *request = rule->request;
    struct hostname name;
    struct flow flow;

    if (request->role != ROLE_ALLOW && warn_of_search(lint, rule))
        return;
    if (request->role == ROLE_INTERCEPT && flow_for(rule, &name, &flow) &&
        judge_lookup(lint->stack, &flow).outcome == OUTCOME_DENY)
        warn(lint, rule, "never_applies", "never applies, as nothing allows its host");
    else if (request->injection_count && rule->kind == RULE_ANY_NAME && !rule->origin.reason)
        warn(lint, rule, "public_suffix", "sends its headers to every name that is allowed");
    else if (has_literal_credential(request) && !rule->origin.reason)
        warn(lint, rule, "literal_secret",
             "seems to hold a credential: keep it in a secret, and write ${secret:NAME}");
}

static bool warn_of_suffix(struct lint *lint, const struct rule *rule)
{
    static const char code[] = "public_suffix";
    char name[HOSTNAME_MAX + 1];

    if (rule->kind == RULE_ANY_NAME)
        return warn(lint, rule, code, "allows every name, and anyone can register one");
    return (rule->kind == RULE_TREE || rule->kind == RULE_BELOW) &&
           span_to_str(rule_host(rule), name, sizeof(name)) &&
           lint->linter->is_public_suffix(lint->linter->context, name) &&
           warn(lint, rule, code, "covers a public suffix: anyone can get a name below %s", name);
}

struct sighting {
    struct lint *lint;
    const struct shared_host *host;
    struct hostname name;
};

/* It accepts no rule, so a search shows it all that match. */
static bool warn_of_shared_host(const struct rule *rule, void *context)
{
    const struct sighting *seen = context;
    struct query query = {.name = &seen->name, .proto = PROTO_TCP, .port = rule->ports.last};

    /* Its paths can keep a rule to one account. */
    if (!rule->origin.reason && !(rule->request && rule->request->paths.count) &&
        policy_decide(seen->lint->stack, &query).outcome == OUTCOME_ALLOW)
        warn(seen->lint, rule, "shared_host",
             "opens %s, where %s; to accept that, give the rule a reason", seen->host->name,
             seen->host->risk);
    return false;
}

static void look_for_shared_hosts(struct lint *lint, const struct ruleset *allows)
{
    size_t count;
    const struct shared_host *hosts = shared_hosts(&count);

    for (size_t i = 0; i < count && !lint->stopped; i++) {
        struct sighting seen = {.lint = lint, .host = &hosts[i]};
        struct search search = {.name = &seen.name, .test = warn_of_shared_host, .context = &seen};

        if (shared_host_sample(&hosts[i], &seen.name))
            ruleset_search(allows, &search);
    }
}

/* A preset's rules are in no file of the user's. */
static void look_at_grantable(struct lint *lint, const struct grantable *entry)
{
    const struct ruleset *set = &entry->rules->rules[SIDE_ALLOW];

    for (size_t i = 0; json_object_get(entry->document, "host") && i < set->rules.count; i++) {
        const struct rule *rule = set->rules.items[i];

        if (!warn_of_search(lint, rule) && !warn_of_no_effect(lint, rule) &&
            !json_object_get(entry->document, "reason"))
            warn_of_suffix(lint, rule);
    }
}

void stack_lint(const struct stack *stack, const struct linter *linter)
{
    const struct ruleset *allows = layer_rules(&stack->layers[0], 0, SIDE_ALLOW);
    const struct ruleset *denies = layer_rules(&stack->layers[0], 0, SIDE_DENY);
    const struct ruleset *requests = &stack->layers[0].members.items[0].policy->requests;
    struct lint lint = {stack, linter, false};

    for (size_t i = 0; i < allows->rules.count && !lint.stopped; i++) {
        const struct rule *rule = allows->rules.items[i];

        if (!warn_of_search(&lint, rule) && !warn_of_no_effect(&lint, rule) &&
            !warn_of_inspection(&lint, rule) && !rule->origin.reason)
            warn_of_suffix(&lint, rule);
    }
    for (size_t i = 0; i < denies->rules.count && !lint.stopped; i++)
        warn_of_search(&lint, denies->rules.items[i]);
    for (size_t i = 0; i < stack_own_policy(stack)->grantable.count && !lint.stopped; i++)
        look_at_grantable(&lint, &stack_own_policy(stack)->grantable.items[i]);
    for (size_t i = 0; i < requests->rules.count && !lint.stopped; i++)
        lint_request_rule(&lint, requests->rules.items[i]);
    look_for_shared_hosts(&lint, allows);
}
