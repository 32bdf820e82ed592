#include "nft/conntrack.h"
#include "proxy/fast/internal.h"

#define BATCHES_PER_WAKE 16
#define BATCHES_TO_CLEAR 4096

struct passage *passage_begin(struct fast *fast, struct lodger *lodger,
                              const struct handshake *handshake)
{
    struct ledger_entry *entry = ledger_take(&fast->ledger);

    if (!entry)
        return NULL;
    entry->course = (struct course){handshake->client.at, handshake->server.at};

    struct passage *passage = passage_new(fast, lodger, entry);

    if (!passage)
        ledger_give(&fast->ledger, entry);
    else if (passage->counted && watch_start(passage, handshake))
        return passage;
    else
        passage_free(passage);
    return NULL;
}

/* The kernel has forgotten the connection that had these ports, or has never taken it in. Returns
 * whether it is gone here too. */
static bool make_way(struct passage *old, const struct segment *syn)
{
    if (old->stage != STAGE_WATCHED)
        return open_check(old);
    if (!old->watch->handshake.answered && syn->seq + 1 == old->watch->handshake.client.start)
        choice_note_answer(old, false);
    name_log_end(old, NULL, NULL);
    passage_free(old);
    return true;
}

static struct queue_verdict take_syn(struct fast *fast, struct passage *old,
                                     const struct segment *syn)
{
    if (old && !make_way(old, syn))
        return DROP_IT;

    struct sandbox *sandbox = directory_find(fast->config.dns->directory, &syn->source.ip);
    struct lodger *lodger = sandbox ? lodger_for(fast, sandbox) : NULL;
    struct handshake handshake;
    bool taken = lodger && handshake_begin(&handshake, syn) &&
                 choice_takes(fast, lodger, &syn->destination) &&
                 passage_begin(fast, lodger, &handshake);

    sandbox_unref(sandbox);
    return taken ? ORDER(MARK_WATCHED) : PASS_IT;
}

/* Its connection has ended, or was begun under an earlier daemon. */
static struct queue_verdict take_stray(const struct fast *fast, enum queue_kind kind,
                                       const struct segment *segment)
{
    if (kind != QUEUE_WATCH)
        return DROP_IT;
    if ((segment->flags & (TH_SYN | TH_ACK)) != TH_SYN)
        return ORDER(MARK_CUT);
    conntrack_forget_tcp(fast->config.conntrack_fd, &segment->source, &segment->destination);
    return DROP_IT;
}

static struct queue_verdict on_packet(void *context, enum queue_kind kind,
                                      const struct segment *segment)
{
    struct fast *fast = context;
    enum direction direction;
    struct passage *passage = passage_find(fast, segment, &direction);

    if (fast->clearing)
        return kind == QUEUE_NEW ? PASS_IT : DROP_IT;
    if (kind == QUEUE_NEW)
        return take_syn(fast, direction == OUTWARD ? passage : NULL, segment);
    if (!passage)
        return take_stray(fast, kind, segment);
    if (passage->stage != STAGE_WATCHED)
        return open_packet(passage, kind, direction, segment);
    return kind == QUEUE_WATCH ? watch_packet(passage, direction, segment) : DROP_IT;
}

static void on_readable(int fd, short what, void *context)
{
    struct fast *fast = context;

    (void)fd;
    (void)what;
    for (int i = 0; i < BATCHES_PER_WAKE && queue_read(fast->queue); i++)
        continue;
}

void fast_clear_queue(struct fast *fast)
{
    fast->clearing = true;
    for (int i = 0; i < BATCHES_TO_CLEAR && queue_read(fast->queue); i++)
        continue;
    fast->clearing = false;
}

struct fast *fast_new(const struct fast_config *config, struct error *err)
{
    struct fast *fast = calloc(1, sizeof(*fast));

    if (!fast) {
        (void)fail_memory(err);
        return NULL;
    }
    fast->config = *config;
    fast->passes_copies = queue_takes_copies(config->queue_fd);
    fast->flowtables_probed = INT64_MIN / 2;
    table_init(fast);
    open_init(fast);
    if (ledger_open(&fast->ledger, config->ledger, err) &&
        (((fast->queue = queue_new(config->queue_fd, config->port, on_packet, fast)) &&
          (fast->readable = loop_watch(config->dns->loop, config->queue_fd, on_readable, fast))) ||
         fail_memory(err)))
        return fast;
    fast_free(fast);
    return NULL;
}

static void recheck_watched(struct passage *passage, const struct view *view)
{
    struct verdict verdict = name_verdict(passage, view);

    if (view && !passage->logged)
        return; /* its name is yet to be judged */
    passage->leased = verdict.grant != NULL;
    if (verdict_passes(&verdict))
        return;
    name_log_end(passage, &verdict, NULL);
    watch_reset(passage);
}

void fast_recheck(struct fast *fast, struct sandbox *sandbox)
{
    struct lodger *lodger = lodger_find(fast, sandbox);
    struct view *view = lodger ? sandbox_view(sandbox) : NULL;

    for (struct passage *passage = lodger ? LIST_FIRST(&lodger->passages) : NULL, *next; passage;
         passage = next) {
        next = LIST_NEXT(passage, link);
        if (passage->stage == STAGE_WATCHED) {
            recheck_watched(passage, view);
            continue;
        }
        open_recheck(passage, view);
        if (!view)
            passage_free(passage); /* the kernel passes nothing for an owner that is gone */
    }
    if (lodger && !view)
        lodger_free(fast, lodger);
    view_unref(view);
}

static void let_go(struct lodger *lodger)
{
    for (struct passage *passage = LIST_FIRST(&lodger->passages), *next; passage; passage = next) {
        next = LIST_NEXT(passage, link);
        if (passage->stage == STAGE_OPEN)
            passage->entry = NULL; /* it stays in the ledger */
        if (passage->stage == STAGE_WATCHED)
            watch_reset(passage);
        else
            passage_free(passage);
    }
}

void fast_free(struct fast *fast)
{
    if (!fast)
        return;
    /* Removing one can move another into its slot. */
    while (fast->lodgers.count) {
        struct lodger *lodger;

        for (size_t at = 0; (lodger = map_next(&fast->lodgers, &at));) {
            let_go(lodger);
            lodger_free(fast, lodger);
        }
    }
    map_clear(&fast->lodgers, NULL);
    map_clear(&fast->passages, NULL);
    event_del(&fast->sweep);
    event_release(fast->readable);
    queue_free(fast->queue);
    ledger_close(&fast->ledger);
    free(fast);
}
