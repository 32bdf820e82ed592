#include "policy/ports.h"
#include "proxy/fast/internal.h"

static struct span passage_key(const void *item)
{
    return span_of(&((const struct passage *)item)->course, sizeof(struct course));
}

static struct span lodger_key(const void *item)
{
    return span_of(&((const struct lodger *)item)->sandbox, sizeof(struct sandbox *));
}

/* A shunned address starts with its key. */
static struct span address_key(const void *item)
{
    return span_of(item, sizeof(struct ip));
}

void table_init(struct fast *fast)
{
    fast->passages = MAP_INIT(passage_key);
    fast->lodgers = MAP_INIT(lodger_key);
}

struct lodger *lodger_find(const struct fast *fast, const struct sandbox *sandbox)
{
    return map_get(&fast->lodgers, span_of(&sandbox, sizeof(struct sandbox *)));
}

struct lodger *lodger_for(struct fast *fast, struct sandbox *sandbox)
{
    struct lodger *lodger = lodger_find(fast, sandbox);

    if (lodger || !(lodger = calloc(1, sizeof(*lodger))))
        return lodger;
    *lodger = (struct lodger){.sandbox = sandbox, .shunned = MAP_INIT(address_key)};
    if (!map_add(&fast->lodgers, lodger)) {
        free(lodger);
        return NULL;
    }
    sandbox_ref(sandbox);
    return lodger;
}

void lodger_free(struct fast *fast, struct lodger *lodger)
{
    map_remove(&fast->lodgers, lodger_key(lodger));
    map_clear(&lodger->shunned, free);
    sandbox_unref(lodger->sandbox);
    free(lodger);
}

struct passage *passage_find(const struct fast *fast, const struct segment *segment,
                             enum direction *direction)
{
    struct course out = {segment->source, segment->destination};
    struct course back = {segment->destination, segment->source};
    struct passage *passage =
        out.server.port == HTTPS_PORT ? map_get(&fast->passages, span_of(&out, sizeof(out))) : NULL;

    *direction = passage ? OUTWARD : INWARD;
    return passage ? passage : map_get(&fast->passages, span_of(&back, sizeof(back)));
}

/* It takes the entry only if it succeeds. */
struct passage *passage_new(struct fast *fast, struct lodger *lodger, struct ledger_entry *entry)
{
    struct passage *passage = malloc(sizeof(*passage));

    if (!passage)
        return NULL;
    *passage =
        (struct passage){.course = entry->course, .fast = fast, .lodger = lodger, .entry = entry};
    if (!map_add(&fast->passages, passage)) {
        free(passage);
        return NULL;
    }
    LIST_INSERT_HEAD(&lodger->passages, passage, link);
    passage->counted = sandbox_take(lodger->sandbox, QUOTA_FAST_FLOWS);
    return passage;
}

void passage_free(struct passage *passage)
{
    struct fast *fast = passage->fast;

    watch_stop(passage);
    if (passage->stage != STAGE_WATCHED)
        TAILQ_REMOVE(&fast->by_check, passage, by_check);
    if (passage->counted)
        sandbox_give_back(passage->lodger->sandbox, QUOTA_FAST_FLOWS);
    if (passage->entry)
        ledger_give(&fast->ledger, passage->entry);
    LIST_REMOVE(passage, link);
    map_remove(&fast->passages, passage_key(passage));
    free(passage);
}
