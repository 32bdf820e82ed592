#include "base/clock.h"
#include "base/log.h"
#include "control/document.h"
#include "control/handover/mirror.h"
#include "policy/origin.h"

/* The source that may replace any other. */
#define ANY_SOURCE SOURCE_FLEET

struct applying {
    const struct message *message;
    struct update update;
    struct secrets *secrets;
};

/* `value` is JSON's null for a thing that is gone. */
typedef bool (*applier)(struct applying *applying, const struct id *name, json_t *value,
                        struct error *err);

static bool apply_policy(struct applying *applying, const struct id *name, json_t *value,
                         struct error *err)
{
    struct update *update = &applying->update;

    if (json_is_null(value))
        return !registry_policy(update->registry, name->text) ||
               update_policy(update, name, NULL, ANY_SOURCE, err);

    struct policy *policy = policy_from_json(value, name->text, err);

    return policy && update_policy(update, name, policy, ANY_SOURCE, err);
}

static bool apply_list(struct applying *applying, const struct id *name, json_t *value,
                       struct error *err)
{
    struct update *update = &applying->update;
    const struct named_list *held = registry_list(update->registry, name->text);
    struct span text;

    if (json_is_null(value))
        return !held || update_list(update, name, NULL, ANY_SOURCE, err);
    if (!message_bytes(applying->message, value, &text))
        return fail(err, ERROR_INVALID, "list %s has no text", name->text);
    if (held && span_equal(text, list_text(held->list)))
        return true;

    struct list *list = list_load(name->text, text, err);

    if (list && list_report(list)->bad_count) {
        list_unref(list);
        return fail(err, ERROR_INVALID, "list %s has entries of an unknown kind", name->text);
    }
    return list && update_list(update, name, list, ANY_SOURCE, err);
}

static bool fill_secret(const struct applying *applying, struct secret *secret, json_t *value,
                        struct error *err)
{
    struct span text;
    json_t *host;
    size_t i;

    json_array_foreach(json_object_get(value, "hosts"), i, host)
        if (!json_is_string(host) ||
            !binding_add(&secret->binding, span_str(json_string_value(host)), err))
            return false;
    return message_bytes(applying->message, json_object_get(value, "value"), &text) &&
           secrets_set_value(applying->secrets, secret, text, NULL, err);
}

/* One that cannot be read is gone too, which denies the requests that need it. */
static bool apply_secret(struct applying *applying, const struct id *name, json_t *value,
                         struct error *err)
{
    struct secret *secret = secret_new(name, SECRET_FROM_API);

    if (secret && fill_secret(applying, secret, value, err))
        return secrets_put(applying->secrets, secret, err);
    secret_free(secret);
    secrets_remove(applying->secrets, name->text);
    return true;
}

static bool add_grant(struct view *view, const json_t *value, struct error *err)
{
    struct grant *grant = grant_from_json(json_object_get(value, "document"), err);

    if (!grant)
        return false;
    grant->expires = number_in(value, "expires");
    grant->expires_wall = number_in(value, "expires_wall");

    bool ok = id_parse(span_str(text_in(value, "id")), "grant", &grant->id, err) &&
              (grant->expires <= clock_now() || view_put_grant(view, grant, err));

    grant_unref(grant);
    return ok;
}

static struct view *read_view(const struct view *present, const json_t *value, struct error *err)
{
    struct view *view = view_from_json(json_object_get(value, "document"), err);
    const json_t *grants = json_object_get(value, "grants");
    bool ok = view != NULL;

    for (size_t i = 0; ok && i < json_array_size(grants); i++)
        ok = add_grant(view, json_array_get(grants, i), err);
    if (ok) {
        view->attachment->ifindex = present->attachment->ifindex;
        view->attachment->bridge = present->attachment->bridge;
        view->revision = (uint64_t)number_in(value, "revision");
        if (attachment_same_place(view->attachment, present->attachment) ||
            fail(err, ERROR_INVALID, "it has moved"))
            return view;
    }
    view_unref(view);
    return NULL;
}

static bool apply_sandbox(struct applying *applying, const struct id *id, json_t *value,
                          struct error *err)
{
    struct sandbox *sandbox = registry_sandbox(applying->update.registry, id->text);

    if (!sandbox)
        return true;

    struct view *view = json_is_null(value) ? NULL : read_view(sandbox->view, value, err);

    if (view)
        return update_edit(&applying->update, sandbox, view, err);
    if (!json_is_null(value))
        log_line("%s: its draining connections are cut: %s", id->text, err->message);
    return update_detach(&applying->update, sandbox, err);
}

static bool apply_each(struct applying *applying, const char *key, applier apply, struct error *err)
{
    const char *text;
    json_t *value;
    struct id name;

    json_object_foreach(json_object_get(applying->message->head, key), text, value)
        if (!id_parse(span_str(text), "name", &name, err) || !apply(applying, &name, value, err))
            return false;
    return true;
}

/* After a whole message, what it does not name is gone. `held` has items that start with a name. */
static bool apply_all(struct applying *applying, const char *key, const struct map *held,
                      applier apply, struct error *err)
{
    const json_t *head = applying->message->head;
    ARRAY(struct id) gone = {0};
    bool whole = json_is_true(json_object_get(head, "whole")), ok = true;

    MAP_FOREACH(struct id, name, held)
        if (ok && whole && !json_object_get(json_object_get(head, key), name->text))
            ok = array_push(&gone, *name) || fail_memory(err);
    for (size_t i = 0; ok && i < gone.count; i++)
        ok = apply(applying, &gone.items[i], json_null(), err);
    free(gone.items);
    return ok && apply_each(applying, key, apply, err);
}

_Static_assert(offsetof(struct named_policy, name) + offsetof(struct named_list, name) +
                       offsetof(struct secret, name) ==
                   0,
               "apply_all() takes each for its name");

static bool apply_ceilings(struct applying *applying, struct error *err)
{
    const json_t *names = json_object_get(applying->message->head, "ceilings");
    size_t count = json_array_size(names);
    AUTO_FREE struct id *ids = calloc(count + 1, sizeof(*ids));

    for (size_t i = 0; ids && i < count; i++) {
        const char *name = json_string_value(json_array_get(names, i));

        if (!id_parse(span_str(name ? name : ""), "ceiling", &ids[i], err))
            return false;
    }
    return !names ||
           (ids ? update_set_mandate(&applying->update, ids, count, NULL, err) : fail_memory(err));
}

bool mirror_apply(const struct message *message, struct registry *registry, struct secrets *secrets,
                  struct error *err)
{
    static const char *const known[] = {"type",     "whole",   "policies",  "lists",
                                        "ceilings", "secrets", "sandboxes", NULL};
    struct applying applying = {message, {.registry = registry, .transient = true}, secrets};
    bool ok = check_fields(message->head, "a change", known, err) &&
              apply_all(&applying, "secrets", secrets_all(secrets), apply_secret, err) &&
              apply_all(&applying, "policies", registry_policies(registry), apply_policy, err) &&
              apply_all(&applying, "lists", registry_lists(registry), apply_list, err) &&
              apply_ceilings(&applying, err) &&
              apply_each(&applying, "sandboxes", apply_sandbox, err) &&
              update_apply(&applying.update, err);

    update_free(&applying.update);
    return ok;
}
