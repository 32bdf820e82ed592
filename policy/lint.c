#include "policy/lint.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"
#include "policy/explain.h"
#include "policy/host.h"
#include "policy/judge.h"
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
            layer_has_names(layer, SIDE_DENY, &quic))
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
        return warn(lint, rule, code, "never applies, as QUIC is refused while any name is denied");
    if (span_is(rule_host(rule), "localhost"))
        return warn(lint, rule, code, "never applies, as localhost is the sandbox itself");
    if (layer_is(&lint->stack->layers[0], SETTING_DEFAULT_ALLOW) && !rule->opens_private &&
        !is_only(rule, DNS_PORT))
        return warn(lint, rule, code, "has no effect, as the default is allow");
    return false;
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

    if (!rule->origin.reason && policy_decide(seen->lint->stack, &query).outcome == OUTCOME_ALLOW)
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
    struct lint lint = {stack, linter, false};

    for (size_t i = 0; i < allows->rules.count && !lint.stopped; i++) {
        const struct rule *rule = allows->rules.items[i];

        if (!warn_of_search(&lint, rule) && !warn_of_no_effect(&lint, rule) && !rule->origin.reason)
            warn_of_suffix(&lint, rule);
    }
    for (size_t i = 0; i < denies->rules.count && !lint.stopped; i++)
        warn_of_search(&lint, denies->rules.items[i]);
    for (size_t i = 0; i < stack_own_policy(stack)->grantable.count && !lint.stopped; i++)
        look_at_grantable(&lint, &stack_own_policy(stack)->grantable.items[i]);
    look_for_shared_hosts(&lint, allows);
}
