#include "control/document.h"
#include "control/handover/mirror.h"
#include "control/store.h"
#include "policy/origin.h"

static json_t *grants_of(const struct view *view)
{
    AUTO_JSON json_t *grants = json_array();

    for (size_t i = 0; i < view->grants.count; i++) {
        const struct grant *grant = view->grants.items[i];

        if (json_array_append_new(
                grants, json_pack("{s:s, s:o, s:I, s:I}", "id", grant->id.text, "document",
                                  grant_to_json_whole(grant), "expires", (json_int_t)grant->expires,
                                  "expires_wall", (json_int_t)grant->expires_wall)) != 0)
            return NULL;
    }
    return json_incref(grants);
}

void mirror_sandbox(struct letter *letter, const struct registry *registry, const char *id,
                    uint32_t owner)
{
    const struct sandbox *sandbox = registry_sandbox(registry, id);
    const struct view *view = sandbox && sandbox->owner == owner ? sandbox->view : NULL;

    letter_set_in(letter, "sandboxes", id,
                  view ? json_pack("{s:o, s:I, s:o}", "document", store_form_of(view), "revision",
                                   (json_int_t)view->revision, "grants", grants_of(view))
                       : json_null());
}

void mirror_policy(struct letter *letter, const struct registry *registry, const char *name)
{
    const struct named_policy *named = registry_policy(registry, name);

    letter_set_in(letter, "policies", name,
                  named ? policy_to_json_with_origin(named->policy) : json_null());
}

void mirror_list(struct letter *letter, const struct registry *registry, const char *name)
{
    const struct named_list *named = registry_list(registry, name);

    letter_set_in(letter, "lists", name,
                  named ? letter_add_bytes(letter, list_text(named->list)) : json_null());
}

void mirror_secret(struct letter *letter, const struct secrets *secrets, const char *name)
{
    const struct secret *secret = secrets_find(secrets, name);

    if (!secret || !secret->value) {
        letter_set_in(letter, "secrets", name, json_null());
        return;
    }

    json_t *hosts = json_array();

    for (size_t i = 0; i < secret->binding.hosts.count; i++)
        letter->failed |=
            json_array_append_new(hosts, json_string(binding_host(&secret->binding, i))) != 0;
    letter_set_in(letter, "secrets", name,
                  json_pack("{s:o, s:o}", "hosts", hosts, "value",
                            letter_add_bytes(letter, span_of(secret->value, secret->len))));
}

void mirror_ceilings(struct letter *letter, const struct registry *registry)
{
    const struct mandate *mandate = registry_mandate(registry);
    json_t *names = json_array();

    for (size_t i = 0; i < mandate->ceiling_count; i++)
        letter->failed |= json_array_append_new(names, json_string(mandate->ceilings[i].text)) != 0;
    letter_set(letter, "ceilings", names);
}

void mirror_all(struct letter *letter, const struct registry *registry,
                const struct secrets *secrets)
{
    letter_set(letter, "whole", json_true());
    mirror_ceilings(letter, registry);
    MAP_FOREACH(struct named_policy, named, registry_policies(registry))
        mirror_policy(letter, registry, named->name.text);
    MAP_FOREACH(struct named_list, named, registry_lists(registry))
        mirror_list(letter, registry, named->name.text);
    MAP_FOREACH(struct secret, secret, secrets_all(secrets))
        mirror_secret(letter, secrets, secret->name.text);
}
