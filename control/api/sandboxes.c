/* Showing sandboxes. */
#include "control/api/sandboxes.h"

#include <stdio.h>

#include "control/api/grants.h"
#include "control/api/reply.h"
#include "control/api/routes.h"
#include "policy/review.h"

struct etag etag_of(const struct sandbox *sandbox)
{
    struct etag etag;

    snprintf(etag.text, sizeof(etag.text), "\"%u-%ju\"", sandbox->owner,
             (uintmax_t)sandbox->view->revision);
    return etag;
}

static json_t *describe(const struct sandbox *sandbox)
{
    const struct view *view = sandbox->view;
    AUTO_JSON json_t *document = json_pack("{s:s}", "id", sandbox->id.text);

    return json_object_update_new(document, view_to_json(view)) == 0 &&
                   json_object_update_new(document, json_pack("{s:I, s:o}", "revision",
                                                              (json_int_t)view->revision, "grants",
                                                              describe_grants(view))) == 0
               ? json_incref(document)
               : NULL;
}

static bool add_named(void *policies, const char *name, const struct policy *policy)
{
    return json_object_get(policies, name) ||
           json_object_set_new(policies, name, policy_to_json(policy)) == 0;
}

bool reply_sandbox(struct request *request, unsigned status, const struct sandbox *sandbox,
                   struct error *err)
{
    const struct mandate *host = registry_mandate(request->registry);
    AUTO_JSON json_t *document = describe(sandbox);
    AUTO_JSON json_t *ceilings = json_array();
    AUTO_JSON json_t *named = json_object();
    bool ok = json_object_set(document, "host_ceilings", ceilings) == 0 &&
              json_object_set(document, "named_policies", named) == 0 &&
              stack_each_named(sandbox->view->stack, add_named, named) &&
              reply_header(request, "ETag", etag_of(sandbox).text);

    for (size_t i = 0; ok && i < host->ceiling_count; i++)
        ok = json_array_append_new(ceilings, json_string(host->ceilings[i].text)) == 0;
    return reply_json(request, status, ok ? json_incref(document) : NULL, err);
}

bool get_sandbox(struct request *request, struct error *err)
{
    const struct sandbox *sandbox = request_sandbox(request, err);

    return sandbox && reply_sandbox(request, 200, sandbox, err);
}

/* Each selector is "KEY=VALUE", or "KEY" for any value. */
static bool has_labels(const struct attachment *attachment, const json_t *selectors)
{
    AUTO_JSON json_t *labels =
        selectors && attachment->labels ? json_loads(attachment->labels, 0, NULL) : NULL;
    const json_t *selector;
    size_t i;

    json_array_foreach(selectors, i, selector) {
        struct span key, wanted;
        bool has_value = span_split(span_str(json_string_value(selector)), '=', &key, &wanted);
        const char *value =
            json_string_value(json_object_getn(labels, (const char *)key.data, key.len));

        if (!value || (has_value && !span_is(wanted, value)))
            return false;
    }
    return true;
}

bool list_sandboxes(struct request *request, struct error *err)
{
    const json_t *selectors = json_object_get(request->query, "label");
    AUTO_JSON json_t *list = json_array();

    MAP_FOREACH(struct sandbox, sandbox, registry_sandboxes(request->registry))
        if (has_labels(sandbox->view->attachment, selectors) &&
            json_array_append_new(list, describe(sandbox)) != 0)
            return fail_memory(err);
    return reply_list(request, "sandboxes", json_incref(list), "id", err);
}
