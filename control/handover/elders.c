#include "control/handover/elders.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/log.h"
#include "control/handover/events.h"
#include "control/handover/leash.h"
#include "control/handover/mirror.h"

#define CONFIRM_MS 2000
#define FIRST_CONFIRM_MS 5000 /* it has its whole state to read, and a fleet to leave */
#define BYTES_PER_MS 8192     /* lists earn more time */
#define DEATH_MS 500

struct elder {
    TAILQ_ENTRY(elder) entry;
    struct elders *elders;
    json_t *about;
    int link, leash;
    struct event *readable;
    int64_t due; /* when its answer is; 0 if it owes none */
    bool stopping;
};

void elders_init(struct elders *elders, struct registry *registry, const struct secrets *secrets)
{
    *elders = (struct elders){.registry = registry, .secrets = secrets};
    TAILQ_INIT(&elders->list);
}

json_t *elder_to_json(pid_t pid, int64_t version, json_t *sandboxes)
{
    return json_pack("{s:i, s:I, s:o}", "pid", (int)pid, "version", (json_int_t)version,
                     "sandboxes", sandboxes);
}

static void release(struct elder *elder)
{
    TAILQ_REMOVE(&elder->elders->list, elder, entry);
    event_release(elder->readable);
    close_fd(&elder->link);
    close_fd(&elder->leash);
    json_decref(elder->about);
    free(elder);
}

/* Returns false once the link has ended, or has nothing by the deadline. */
static bool hear(struct elder *elder, int64_t deadline, enum arrival *arrival)
{
    struct message message;

    *arrival = link_receive(elder->link, &message, deadline);
    if (message_is(&message, "events"))
        events_take(&message, registry_config(elder->elders->registry)->audit);
    if (message_is(&message, "done") && !elder->stopping)
        elder->due = 0;
    if (message_is(&message, "end"))
        json_object_set(elder->about, "reason", json_object_get(message.head, "reason"));
    message_free(&message);
    return *arrival == ARRIVAL_MESSAGE;
}

/* One that ends by itself has taken its leash off. `why` is for one that did not say. */
static void bury(struct elder *elder, const char *why)
{
    int64_t deadline = clock_now() + DEATH_MS;
    enum arrival arrival;

    leash_pull(elder->leash);
    while (hear(elder, deadline, &arrival) && clock_now() < deadline)
        continue;

    const char *said = text_in(elder->about, "reason");
    AUTO_JSON json_t *change = json_pack("{s:O, s:s}", "pid", json_object_get(elder->about, "pid"),
                                         "reason", *said ? said : why);
    AUTO_FREE char *text = json_to_line(change);

    registry_admin_event(elder->elders->registry, NULL, "weir", "drain_end", text);
    if (!*said)
        log_line("the connections of the earlier process %d are cut: %s",
                 (int)number_in(elder->about, "pid"), why);
    release(elder);
}

static void on_readable(int fd, short what, void *elder)
{
    enum arrival arrival;

    (void)fd;
    (void)what;
    if (!hear(elder, 0, &arrival) && arrival == ARRIVAL_BROKEN)
        bury(elder, "it died");
}

/* If it cannot be sent, the answer is overdue at once. */
static void ask(struct elder *elder, struct letter *letter, int64_t ms)
{
    struct error ignored;

    ms += letter->failed ? 0 : (int64_t)(evbuffer_get_length(letter->bytes) / BYTES_PER_MS);
    elder->due = link_send(elder->link, letter, 0, &ignored) ? clock_now() + ms : 1;
}

static void ask_to_stop(struct elder *elder)
{
    struct letter letter = letter_of("stop");

    elder->stopping = true;
    ask(elder, &letter, CONFIRM_MS);
}

/* They work at the same time, so the wait is the slowest one's. */
static void await_answers(struct elders *elders)
{
    for (struct elder *elder = TAILQ_FIRST(&elders->list), *next; elder; elder = next) {
        enum arrival arrival = ARRIVAL_NONE;

        next = TAILQ_NEXT(elder, entry);
        while (elder->due && hear(elder, elder->due, &arrival) &&
               clock_now() < elder->due + DEATH_MS)
            continue;
        if (elder->due)
            bury(elder, arrival == ARRIVAL_BROKEN ? "it died" : "it did not answer in time");
    }
}

void elders_give(const struct elders *elders, struct letter *letter)
{
    json_t *all = json_array();
    const struct elder *elder;
    char name[32];

    TAILQ_FOREACH(elder, &elders->list, entry) {
        snprintf(name, sizeof(name), "link %zu", json_array_size(all));
        letter_add_fd(letter, name, elder->link);
        snprintf(name, sizeof(name), "leash %zu", json_array_size(all));
        letter_add_fd(letter, name, elder->leash);
        letter->failed |= json_array_append(all, elder->about) != 0;
    }
    letter_set(letter, "draining", all);
}

static void bring_up_to_date(struct elder *elder)
{
    const struct elders *elders = elder->elders;
    struct letter letter = letter_of("change");
    const char *id;
    json_t *owner;

    mirror_all(&letter, elders->registry, elders->secrets);
    json_object_foreach(json_object_get(elder->about, "sandboxes"), id, owner)
        mirror_sandbox(&letter, elders->registry, id, (uint32_t)json_integer_value(owner));
    ask(elder, &letter, FIRST_CONFIRM_MS);
}

/* Takes both descriptors. */
static void adopt(struct elders *elders, json_t *about, int link, int leash, bool may_stay)
{
    struct elder *elder = malloc(sizeof(*elder));
    int64_t version = number_in(about, "version");

    if (!elder) {
        leash_pull(leash);
        close_fd(&link);
        close_fd(&leash);
        return;
    }
    *elder = (struct elder){
        .elders = elders, .about = json_incref(about), .link = link, .leash = leash, .due = 1};
    TAILQ_INSERT_TAIL(&elders->list, elder, entry);
    if (link < 0 || version < LINK_VERSION_MIN || version > LINK_VERSION ||
        !(elder->readable =
              loop_watch(registry_config(elders->registry)->loop, link, on_readable, elder)))
        return;
    if (may_stay)
        bring_up_to_date(elder);
    else
        ask_to_stop(elder);
}

void elders_take(struct elders *elders, struct message *message, int link)
{
    const json_t *all = json_object_get(message->head, "draining");
    char link_name[32], leash_name[32];

    for (size_t i = 0; i < json_array_size(all); i++) {
        snprintf(link_name, sizeof(link_name), "link %zu", i);
        snprintf(leash_name, sizeof(leash_name), "leash %zu", i);
        adopt(elders, json_array_get(all, i), message_take_fd(message, link_name),
              message_take_fd(message, leash_name), json_array_size(all) - i < ELDERS_MAX);
    }
    adopt(elders, json_object_get(message->head, "sender"), link, message_take_fd(message, "leash"),
          true);
    await_answers(elders);
}

static void forget_names(struct elders *elders)
{
    json_decref(elders->policies);
    json_decref(elders->lists);
    elders->policies = elders->lists = NULL;
}

/* The registry empties these lists of an update before it has the flows cut. */
bool elders_note(struct elders *elders, const struct update *update, struct error *err)
{
    forget_names(elders);
    if (TAILQ_EMPTY(&elders->list) ||
        !(update->policies.count || update->lists.count || update->mandate))
        return true;

    bool ok = (elders->policies = json_object()) && (elders->lists = json_object());

    for (size_t i = 0; ok && i < update->policies.count; i++) {
        const struct policy_change *change = &update->policies.items[i];
        const struct named_policy *named = change->after ? change->after : change->before;

        ok = json_object_set_new(elders->policies, named->name.text, json_null()) == 0;
    }
    for (size_t i = 0; ok && i < update->lists.count; i++) {
        const struct list_change *change = &update->lists.items[i];
        const struct named_list *named = change->after ? change->after : change->before;

        ok = json_object_set_new(elders->lists, named->name.text, json_null()) == 0;
    }
    return ok || fail_memory(err);
}

static void tell(struct elder *elder, const struct update *update)
{
    const struct elders *elders = elder->elders;
    const json_t *own = json_object_get(elder->about, "sandboxes");
    struct letter letter = letter_of("change");
    const char *name;
    json_t *unused;

    for (size_t i = 0; i < update->changes.count; i++) {
        const struct change *change = &update->changes.items[i];
        const struct sandbox *sandbox = change->sandbox;

        /* A grant's end changes no view. Each sees that by itself, and it may come in mid-handover,
         * when the next daemon reads these links. */
        if (change->before != change->after && number_in(own, sandbox->id.text) == sandbox->owner)
            mirror_sandbox(&letter, elders->registry, sandbox->id.text, sandbox->owner);
    }
    json_object_foreach(elders->policies, name, unused)
        mirror_policy(&letter, elders->registry, name);
    json_object_foreach(elders->lists, name, unused)
        mirror_list(&letter, elders->registry, name);
    if (elders->policies)
        mirror_ceilings(&letter, elders->registry);
    if (letter.failed || json_object_size(letter.head) > 1)
        ask(elder, &letter, CONFIRM_MS);
    letter_free(&letter);
}

void elders_tell(struct elders *elders, const struct update *update)
{
    struct elder *elder;

    TAILQ_FOREACH(elder, &elders->list, entry)
        tell(elder, update);
    forget_names(elders);
    await_answers(elders);
}

void elders_tell_secret(struct elders *elders, const char *name)
{
    struct elder *elder;

    TAILQ_FOREACH(elder, &elders->list, entry) {
        struct letter letter = letter_of("change");

        mirror_secret(&letter, elders->secrets, name);
        ask(elder, &letter, CONFIRM_MS);
    }
    await_answers(elders);
}

void elders_stop(struct elders *elders)
{
    struct elder *elder;

    TAILQ_FOREACH(elder, &elders->list, entry)
        ask_to_stop(elder);
    await_answers(elders);
}

void elders_free(struct elders *elders)
{
    for (struct elder *elder = TAILQ_FIRST(&elders->list), *next; elder; elder = next) {
        next = TAILQ_NEXT(elder, entry);
        release(elder);
    }
    forget_names(elders);
}
