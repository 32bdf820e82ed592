#include "control/policy_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#include "base/log.h"
#include "base/opener.h"
#include "base/text.h"
#include "control/policy_files.h"

/* A file that is being written is read once the writing has paused this long. */
#define SETTLE_MS 100
/* Replacing the folder itself, or a link to it, sends no event. */
#define POLL_MS 1000
#define WATCHED (IN_MODIFY | IN_ATTRIB | IN_CREATE | IN_DELETE | IN_MOVE | IN_CLOSE_WRITE)

struct policy_dir {
    const char *path;
    struct registry *registry;
    int inotify, watch;
    struct stat identity;
    struct event *changed, *timer;
    bool stale;
    json_t *applied[2]; /* of policies, and of lists: name -> the hash of the text in force */
    json_t *problems;
};

/* One policy or list to set, or to delete if it has neither. */
struct pending {
    struct id name;
    bool is_list;
    struct policy *policy;
    struct list *list;
    json_int_t hash;
    bool done;
    struct error failure;
};

struct scan {
    struct policy_dir *dir;
    bool only_new;
    json_t *problems;
    struct policy_files files, lists;
    ARRAY(struct pending) pending;
};

static void note_problem(struct scan *scan, const struct error *problem)
{
    char safe[sizeof(problem->message)];

    text_escape(span_str(problem->message), safe, sizeof(safe));
    json_array_append_new(scan->problems, json_string(safe));
}

static const char *kind_of(const struct pending *pending)
{
    return pending->is_list ? "list" : "policy";
}

static bool is_deletion(const struct pending *pending)
{
    return !pending->policy && !pending->list;
}

static bool compile(const char *path, struct span text, struct pending *pending, struct error *err)
{
    if (!pending->is_list)
        pending->policy = policy_load(&(struct policy_source){.file = path, .text = text}, err);
    else if ((pending->list = list_load(path, text, err)))
        log_bad_lines(path, pending->list);
    return !is_deletion(pending);
}

static void release(struct pending *pending)
{
    policy_unref(pending->policy);
    list_unref(pending->list);
}

/* A fleet may have taken the name since the file was read, and may have let go of it again. */
static bool check_name(struct policy_dir *dir, const struct policy_file *file, struct error *err)
{
    const char *name = file->name.text;

    if ((file->is_list ? registry_may_set_list : registry_may_set_policy)(dir->registry, name,
                                                                          SOURCE_FILE, err))
        return true;
    json_object_del(dir->applied[file->is_list], name);
    return fail_within(err, "%s", file->path);
}

static bool load_file(struct scan *scan, const struct policy_file *file, struct error *err)
{
    struct pending pending = {.name = file->name, .is_list = file->is_list};
    const json_t *applied = json_object_get(scan->dir->applied[file->is_list], file->name.text);
    size_t len;

    /* A lease is refused while the file is open for writing, and keeps writers out while it is
     * read. Closing the file will bring us back. */
    AUTO_CLOSE int lease = file->problem ? -1 : opener_lease(file->path);

    if (!file->problem && lease < 0 && errno == EAGAIN)
        return true;

    AUTO_FREE char *text = policy_file_read(file, &len, err);

    if (!text)
        return false;
    pending.hash = (json_int_t)(hash_bytes(span_of(text, len)) >> 1 | 1);
    if (pending.hash == json_integer_value(applied))
        return true;
    if (!compile(file->path, span_of(text, len), &pending, err))
        return false;
    if (array_push(&scan->pending, pending))
        return true;
    release(&pending);
    return fail_memory(err);
}

static void load_files(struct scan *scan, const struct policy_files *files)
{
    const struct registry *registry = scan->dir->registry;
    struct error problem;

    for (size_t i = 0; i < files->list.count; i++) {
        const struct policy_file *file = &files->list.items[i];
        bool held = file->is_list ? registry_list(registry, file->name.text) != NULL
                                  : registry_policy(registry, file->name.text) != NULL;

        if ((file->problem || !(scan->only_new && held)) &&
            !(check_name(scan->dir, file, &problem) && load_file(scan, file, &problem)))
            note_problem(scan, &problem);
    }
}

static bool note_if_gone(struct scan *scan, const struct id *name, bool is_list)
{
    return scan->only_new || policy_files_find(is_list ? &scan->lists : &scan->files, name->text) ||
           array_push(&scan->pending, (struct pending){.name = *name, .is_list = is_list});
}

static bool scan_folder(struct scan *scan, struct error *err)
{
    if (!policy_files_list(scan->dir->path, &scan->files, err) ||
        !policy_files_lists(scan->dir->path, &scan->lists, err))
        return false;
    load_files(scan, &scan->lists);
    load_files(scan, &scan->files);
    MAP_FOREACH(struct named_policy, named, registry_policies(scan->dir->registry))
        if (named->source == SOURCE_FILE && !note_if_gone(scan, &named->name, false))
            return fail_memory(err);
    MAP_FOREACH(struct named_list, named, registry_lists(scan->dir->registry))
        if (named->source == SOURCE_FILE && !note_if_gone(scan, &named->name, true))
            return fail_memory(err);
    return true;
}

static void record(struct policy_dir *dir, struct pending *pending)
{
    json_t *applied = dir->applied[pending->is_list];
    char change[sizeof(struct id) + 64];

    pending->done = true;
    json_object_del(applied, pending->name.text);
    if (!is_deletion(pending))
        json_object_set_new(applied, pending->name.text, json_integer(pending->hash));
    snprintf(change, sizeof(change), "{\"%s\":\"%s\",\"deleted\":%s}", kind_of(pending),
             pending->name.text, is_deletion(pending) ? "true" : "false");
    registry_admin_event(dir->registry, NULL, "weir", "reload", change);
}

static bool add_to(struct update *update, const struct pending *each, struct error *err)
{
    if (each->is_list)
        return update_list(update, &each->name, each->list ? list_ref(each->list) : NULL,
                           SOURCE_FILE, err);
    return update_policy(update, &each->name, each->policy ? policy_ref(each->policy) : NULL,
                         SOURCE_FILE, err);
}

/* Applies those of `count` that are not done, as one update. */
static bool apply(struct policy_dir *dir, struct pending *first, size_t count, struct error *err)
{
    struct update update = {.registry = dir->registry};
    bool ok = true;

    for (struct pending *each = first; ok && each < first + count; each++)
        ok = each->done || add_to(&update, each, err);
    ok = ok && update_apply(&update, err);
    update_free(&update);
    for (struct pending *each = first; ok && each < first + count; each++)
        if (!each->done)
            record(dir, each);
    return ok;
}

/* If they do not all fit together, each that fits goes in alone; one may wait for another. */
static void apply_pending(struct scan *scan)
{
    struct pending *items = scan->pending.items;
    size_t count = scan->pending.count;
    struct error err;

    for (bool progress = count && !apply(scan->dir, items, count, &err); progress;) {
        progress = false;
        for (size_t i = 0; i < count; i++)
            progress |= !items[i].done && apply(scan->dir, &items[i], 1, &items[i].failure);
    }
    for (size_t i = 0; i < count; i++) {
        if (!items[i].done) {
            error_prefix(&items[i].failure, "%s: cannot %s %s %s", scan->dir->path,
                         is_deletion(&items[i]) ? "delete" : "load", kind_of(&items[i]),
                         items[i].name.text);
            note_problem(scan, &items[i].failure);
        }
        release(&items[i]);
    }
}

static bool is_known(const struct policy_dir *dir, const json_t *problem)
{
    for (size_t i = 0; i < json_array_size(dir->problems); i++)
        if (json_equal(json_array_get(dir->problems, i), problem))
            return true;
    return false;
}

static void report(struct policy_dir *dir, json_t *problems)
{
    json_t *problem;
    size_t i;

    json_array_foreach(problems, i, problem) {
        if (is_known(dir, problem))
            continue;

        AUTO_JSON json_t *change = json_pack("{s:O}", "error", problem);
        AUTO_FREE char *text = json_to_line(change);

        log_line("%s (the last good version, if any, stays in force)", json_string_value(problem));
        registry_admin_event(dir->registry, NULL, "weir", "reload_failed", text);
    }
    json_decref(dir->problems);
    dir->problems = json_incref(problems);
}

static void watch_folder(struct policy_dir *dir)
{
    int watch = opener_watch(dir->inotify, dir->path, WATCHED);

    if (dir->watch >= 0 && dir->watch != watch)
        inotify_rm_watch(dir->inotify, dir->watch);
    dir->watch = watch;
    if (opener_stat(dir->path, &dir->identity) != 0)
        dir->identity = (struct stat){0};
}

static bool load(struct policy_dir *dir, bool only_new, struct error *err)
{
    AUTO_JSON json_t *problems = json_array();
    struct scan scan = {.dir = dir, .only_new = only_new, .problems = problems};

    watch_folder(dir);
    dir->stale = false;

    bool ok = problems ? scan_folder(&scan, err) : fail_memory(err);

    if (!ok)
        note_problem(&scan, err);
    apply_pending(&scan);
    free(scan.pending.items);
    policy_files_free(&scan.files);
    policy_files_free(&scan.lists);
    if (ok || !only_new)
        report(dir, problems);
    return ok;
}

void policy_dir_reload(struct policy_dir *dir)
{
    struct error reported;

    load(dir, false, &reported);
}

static void on_timer(int fd, short what, void *context)
{
    struct policy_dir *dir = context;
    struct stat now = {0};

    (void)fd;
    (void)what;
    opener_stat(dir->path, &now);
    if (dir->stale || now.st_ino != dir->identity.st_ino || now.st_dev != dir->identity.st_dev ||
        (dir->watch < 0 && now.st_ino))
        policy_dir_reload(dir);
    if (!timer_start(dir->timer, POLL_MS))
        log_line("cannot go on watching %s", dir->path);
}

/* Other files may be written there all the time, and must not put the reload off. Links that
 * are swapped, as in a Kubernetes volume, count through their creation. */
static bool concerns_policies(const char *events, size_t len)
{
    bool concerns = false;

    for (size_t at = 0; at < len;) {
        const struct inotify_event *event = (const void *)(events + at);

        concerns |= !event->len || policy_file_counts(event->name) || (event->mask & IN_MOVED_TO);
        at += sizeof(*event) + event->len;
    }
    return concerns;
}

static void on_change(int fd, short what, void *context)
{
    _Alignas(struct inotify_event) char events[4096];
    struct policy_dir *dir = context;
    ssize_t got = read(fd, events, sizeof(events));

    (void)what;
    if (got > 0 && concerns_policies(events, (size_t)got)) {
        dir->stale = true;
        if (!timer_start(dir->timer, SETTLE_MS))
            policy_dir_reload(dir);
    }
}

struct policy_dir *policy_dir_open(const char *path, struct registry *registry, struct error *err)
{
    struct loop *loop = registry_config(registry)->loop;
    struct policy_dir *dir = malloc(sizeof(*dir));

    if (dir)
        *dir = (struct policy_dir){
            .path = path,
            .registry = registry,
            .inotify = inotify_init1(IN_CLOEXEC | IN_NONBLOCK),
            .watch = -1,
            .timer = evtimer_new(loop_base(loop), on_timer, dir),
            .applied = {json_object(), json_object()},
        };
    if (dir && dir->inotify >= 0 && dir->timer && dir->applied[0] && dir->applied[1] &&
                timer_start(dir->timer, POLL_MS) &&
                (dir->changed = loop_watch(loop, dir->inotify, on_change, dir))
            ? load(dir, true, err)
            : fail_errno(err, "cannot watch %s", path))
        return dir;
    policy_dir_close(dir);
    return NULL;
}

void policy_dir_close(struct policy_dir *dir)
{
    if (!dir)
        return;
    event_release(dir->changed);
    event_release(dir->timer);
    close_fd(&dir->inotify);
    json_decref(dir->applied[0]);
    json_decref(dir->applied[1]);
    json_decref(dir->problems);
    free(dir);
}

json_t *policy_dir_problems(struct policy_dir *dir)
{
    return json_incref(dir->problems);
}
