#include "cli/fleet/bundle.h"

#include "base/log.h"
#include "cli/findings.h"
#include "cli/load.h"
#include "policy/origin.h"
#include "policy/review.h"

static bool holds_credentials(const struct policy *policy)
{
    AUTO_JSON json_t *shown = policy_to_json(policy);
    AUTO_JSON json_t *whole = policy_to_json_whole(policy);

    return !json_equal(shown, whole);
}

/* Without the file's folder, so that every checkout gives the same text. */
static json_t *text_of(const struct policy *policy)
{
    AUTO_JSON json_t *document = policy_to_json_with_origin(policy);
    json_t *origin = json_object_get(document, "origin");
    const char *file = json_string_value(json_object_get(origin, "file"));
    const char *slash = file ? strrchr(file, '/') : NULL;

    if (slash && json_object_set_new(origin, "file", json_string(slash + 1)) != 0)
        return NULL;

    AUTO_FREE char *text = json_to_line(document);

    return text ? json_string(text) : NULL;
}

static bool add_text(void *policies, const char *name, const struct policy *policy)
{
    return json_object_get(policies, name) ||
           json_object_set_new(policies, name, text_of(policy)) == 0;
}

/* With all that it includes. */
static bool add_policy(struct bundle *bundle, const char *name, struct error *err)
{
    struct policy *policy = library_find(&bundle->library, name, err);
    struct stack *stack = policy ? library_stack(&bundle->library, policy, err) : NULL;
    bool ok = stack && ((add_text(bundle->policies, name, policy) &&
                         stack_each_named(stack, add_text, bundle->policies)) ||
                        fail_memory(err));

    stack_unref(stack);
    return ok;
}

static bool add_files(struct bundle *bundle, struct error *err)
{
    struct library *library = &bundle->library;

    for (size_t i = 0; i < library->files.list.count; i++) {
        const struct policy_file *file = &library->files.list.items[i];

        if (!add_policy(bundle, file->name.text, err))
            return false;
        if (holds_credentials(library->loaded[i]))
            return fail(err, ERROR_INVALID,
                        "%s holds a credential, and those never go to etcd: write ${secret:NAME} "
                        "in its place, and give each host the secret",
                        file->path);
    }
    for (size_t i = 0; i < library->list_files.list.count; i++) {
        const struct policy_file *file = &library->list_files.list.items[i];

        if (file->problem)
            return fail(err, ERROR_INVALID, "%s: %s", file->path, file->problem);
        if (!library_list(library, file->name.text, err))
            return false;
    }
    return true;
}

int bundle_open(struct bundle *bundle, char *const *paths, size_t count)
{
    struct library *library = &bundle->library;
    struct error err;
    int status = EXIT_BAD_INPUT;

    if (((bundle->policies = json_object()) || fail_memory(&err)) &&
        policy_files_gather(paths, count, &library->files, &library->list_files, &err) &&
        library_open(library, &err)) {
        library->dir = paths[0]; /* so that no message points to --policy-dir */
        if ((status = findings_check_folder(library)) == EXIT_YES && !add_files(bundle, &err)) {
            report_error(&err);
            status = EXIT_BAD_INPUT;
        }
    } else {
        report_error(&err);
    }
    if (status != EXIT_YES)
        log_line("nothing was published");
    return status;
}

void bundle_free(struct bundle *bundle)
{
    library_free(&bundle->library);
    json_decref(bundle->policies);
}

static struct span span_of_string(const json_t *string)
{
    return span_of(json_string_value(string), json_string_length(string));
}

bool bundle_describe(struct bundle *bundle, json_t *manifest, struct error *err)
{
    const struct policy_files *files = &bundle->library.list_files;
    AUTO_JSON json_t *policies = json_object();
    AUTO_JSON json_t *lists = json_object();
    const char *name;
    json_t *value;
    size_t i;

    json_array_foreach(json_object_get(manifest, "ceilings"), i, value)
        if (!add_policy(bundle, name = json_string_value(value), err))
            return fail_within(err, "the ceiling %s needs its file, or else --lift %s", name, name);
    json_object_foreach(bundle->policies, name, value)
        if (json_object_set_new(policies, name, manifest_entry(span_of_string(value))) != 0)
            return fail_memory(err);
    for (i = 0; i < files->list.count; i++)
        if (json_object_set_new(lists, files->list.items[i].name.text,
                                manifest_entry(list_text(bundle->library.lists[i]))) != 0)
            return fail_memory(err);
    return json_object_update_new(
               manifest, json_pack("{s:O, s:O}", "policies", policies, "lists", lists)) == 0 ||
           fail_memory(err);
}

struct span bundle_text(const struct bundle *bundle, const struct item *item)
{
    return item->is_list ? list_text(item->list)
                         : span_of_string(json_object_get(bundle->policies, item->name.text));
}

static bool fill_item(struct bundle *bundle, struct item *item, struct error *err)
{
    if (!item->is_list)
        return ((item->text = strdup((const char *)bundle_text(bundle, item).data)) ||
                fail_memory(err)) &&
               item_compile(item, err);

    struct list *list = library_list(&bundle->library, item->name.text, err);

    item->list = list ? list_ref(list) : NULL;
    return list != NULL;
}

bool bundle_fill(struct bundle *bundle, struct revision *revision, struct error *err)
{
    bool ok = revision_prepare(revision, &(struct revision){0}, err);

    for (size_t i = 0; ok && i < revision->items.count; i++)
        ok = fill_item(bundle, &revision->items.items[i], err);
    return ok && revision_check(revision, err);
}
