#include <errno.h>
#include <time.h>

#include "base/clock.h"
#include "base/log.h"
#include "nft/conntrack.h"
#include "proxy/fast/internal.h"

/* Connections can vanish unseen, as by a time-out, so each is looked up now and then. */
#define CHECK_MS 10000
#define SWEEP_MS 250
#define CHECKS_PER_SWEEP 512
#define PATIENCE_MS 5000 /* with a kernel that takes no cut */

/* No connection carries 4 GiB sooner. */
#define WRAP_MS 100

/* What a SYN's header usually has beyond the others'. */
#define SYN_OPTIONS 8

static int conntrack_of(const struct passage *passage)
{
    return passage->fast->config.conntrack_fd;
}

static void schedule(struct fast *fast)
{
    if (!TAILQ_EMPTY(&fast->by_check) && !evtimer_pending(&fast->sweep, NULL) &&
        !timer_start(&fast->sweep, SWEEP_MS))
        event_active(&fast->sweep, EV_TIMEOUT, 1);
}

static void enlist(struct passage *passage)
{
    passage->stage = STAGE_OPEN;
    passage->opened = passage->checked = clock_now();
    TAILQ_INSERT_TAIL(&passage->fast->by_check, passage, by_check);
    schedule(passage->fast);
}

static uint32_t open_state(const struct passage *passage)
{
    return MARK_OPEN | passage->ends | (passage->leased ? MARK_LEASED : 0);
}

struct queue_verdict open_begin(struct passage *passage)
{
    const struct handshake *handshake = &passage->watch->handshake;
    struct ledger_entry *entry = passage->entry;

    passage->ends = (handshake->client.ended ? MARK_CLIENT_ENDED : 0) |
                    (handshake->server.ended ? MARK_SERVER_ENDED : 0);
    passage->closing.begun = handshake->client.ended && handshake->server.ended;
    entry->starts[OUTWARD] = handshake->client.start;
    entry->starts[INWARD] = handshake->server.start;
    entry->has_stamps = handshake->has_stamps;
    entry->owner = passage->lodger->sandbox->owner;
    watch_stop(passage);
    enlist(passage);
    return ORDER(open_state(passage));
}

/* The kernel counts headers too, and bytes that were sent again. */
static void take_counters(struct passage *passage, const struct tracked *tracked)
{
    uint64_t header = (passage->course.server.ip.family == IP_V4 ? 40 : 60) +
                      (passage->entry->has_stamps ? TCPOLEN_TSTAMP_APPA : 0);

    for (size_t i = 0; i < ARRAY_LEN(passage->estimates); i++) {
        uint64_t headers = tracked->packets[i] * header + SYN_OPTIONS;

        if (tracked->bytes[i] > headers + passage->estimates[i])
            passage->estimates[i] = tracked->bytes[i] - headers;
    }
}

/* Returns whether the kernel may still pass its packets unseen. */
static bool look_up(struct passage *passage)
{
    struct tracked tracked;

    queue_flush(passage->fast->queue);
    if (!conntrack_find_tcp(conntrack_of(passage), &passage->course.client, &passage->course.server,
                            &tracked))
        return errno != ENOENT;
    if ((tracked.mark & MARK_OWNER_MASK) != owner_mark(passage->lodger->sandbox->owner))
        return false;
    take_counters(passage, &tracked);
    return tracked.mark & MARK_OPEN;
}

static bool mark(const struct passage *passage, uint32_t mask, uint32_t bits)
{
    return conntrack_mark_tcp(conntrack_of(passage), &passage->course.client,
                              &passage->course.server, mask, bits);
}

/* An end that gets a SYN out of the blue answers with an ACK, and the kernel with a reset. */
static void provoke(const struct passage *passage)
{
    const struct course *course = &passage->course;
    const uint32_t *starts = passage->entry->starts;

    inject(&passage->fast->config.injector, &(struct segment){.source = course->client,
                                                              .destination = course->server,
                                                              .seq = starts[OUTWARD] - 1,
                                                              .flags = TH_SYN});
    inject(&passage->fast->config.injector, &(struct segment){.source = course->server,
                                                              .destination = course->client,
                                                              .seq = starts[INWARD] - 1,
                                                              .ack = starts[OUTWARD],
                                                              .flags = TH_SYN | TH_ACK});
}

/*
 * Returns whether the kernel is seen to pass no more of it: a request can fail, and a FIN at the
 * same moment can write the old state back. Without its entry the connection passes no better, but
 * its ends hear of it later.
 */
static bool shut(struct passage *passage)
{
    struct fast *fast = passage->fast;

    for (int tries = 0;; tries++) {
        if (!mark(passage, MARK_STATE_MASK, MARK_CUT) && tries > 0)
            conntrack_forget_tcp(conntrack_of(passage), &passage->course.client,
                                 &passage->course.server);
        if (!look_up(passage)) {
            fast->failing_since = 0;
            return true;
        }
        /* The update waits too, rather than return with the connection open. */
        if (!fast->failing_since)
            fast->failing_since = clock_now();
        if (clock_now() - fast->failing_since >= PATIENCE_MS)
            return false;
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    }
}

static void check_soon(struct passage *passage)
{
    passage->checked = 0;
    TAILQ_REMOVE(&passage->fast->by_check, passage, by_check);
    TAILQ_INSERT_HEAD(&passage->fast->by_check, passage, by_check);
}

static void cut(struct passage *passage, const struct verdict *verdict)
{
    bool lives = look_up(passage);

    if (lives && !shut(passage))
        log_line("the kernel does not take the cut of a connection to %s; weir keeps trying",
                 endpoint_text(&passage->course.server).text);
    else if (lives && !passage->closing.begun)
        provoke(passage);
    name_log_end(passage, lives ? verdict : NULL, NULL);
    passage->stage = STAGE_CUT;
    passage->entry->owner = 0;
    check_soon(passage);
}

void open_recheck(struct passage *passage, const struct view *view)
{
    struct verdict verdict = name_verdict(passage, view);
    bool leased = verdict.grant != NULL;

    if (passage->stage != STAGE_OPEN)
        return;
    if (!verdict_passes(&verdict) || (leased != passage->leased && look_up(passage) &&
                                      !mark(passage, MARK_LEASED, leased ? MARK_LEASED : 0)))
        cut(passage, &verdict);
    passage->leased = leased;
}

bool open_check(struct passage *passage)
{
    if (look_up(passage) && !(passage->stage == STAGE_CUT && shut(passage)))
        return false;
    name_log_end(passage, NULL, NULL);
    passage_free(passage);
    return true;
}

static struct queue_verdict take_last(struct passage *passage, enum direction direction,
                                      const struct segment *segment)
{
    bool passes = closing_take(&passage->closing, direction, segment);
    bool reset = segment->flags & TH_RST;

    if (!reset && !closing_is_done(&passage->closing))
        return passes ? PASS_IT : DROP_IT;
    /* A reset has marked it as cut, but a FIN at the same moment could have undone that. */
    if ((reset || !closing_knows(&passage->closing) || clock_now() - passage->opened >= WRAP_MS) &&
        look_up(passage) && reset)
        shut(passage);
    name_log_end(passage, NULL, NULL);
    passage_free(passage);
    return passes ? PASS_IT : DROP_IT;
}

/* A FIN is left for later, so that the kernel's rules see it. */
static struct queue_verdict take_lapsed(struct passage *passage, const struct segment *segment)
{
    struct view *view = sandbox_view(passage->lodger->sandbox);

    open_recheck(passage, view);
    view_unref(view);
    return passage->stage == STAGE_OPEN && !(segment->flags & TH_FIN) ? PASS_IT : DROP_IT;
}

struct queue_verdict open_packet(struct passage *passage, enum queue_kind kind,
                                 enum direction direction, const struct segment *segment)
{
    /* This one was queued before the connection opened. */
    if (kind == QUEUE_WATCH)
        return ORDER(passage->stage == STAGE_OPEN ? open_state(passage) : MARK_CUT);
    if (passage->stage != STAGE_OPEN)
        return DROP_IT;
    return kind == QUEUE_END ? take_last(passage, direction, segment)
                             : take_lapsed(passage, segment);
}

static void on_sweep(int fd, short what, void *context)
{
    struct fast *fast = context;
    int64_t now = clock_now();
    struct passage *passage;

    (void)fd;
    (void)what;
    for (int i = 0; i < CHECKS_PER_SWEEP && (passage = TAILQ_FIRST(&fast->by_check)) &&
                    (passage->checked == 0 || now - passage->checked >= CHECK_MS);
         i++) {
        passage->checked = now;
        TAILQ_REMOVE(&fast->by_check, passage, by_check);
        TAILQ_INSERT_TAIL(&fast->by_check, passage, by_check);
        if (!open_check(passage) && passage->stage == STAGE_CUT) {
            check_soon(passage);
            break;
        }
    }
    schedule(fast);
}

void open_init(struct fast *fast)
{
    TAILQ_INIT(&fast->by_check);
    evtimer_assign(&fast->sweep, loop_base(fast->config.dns->loop), on_sweep, fast);
}

static struct passage *find_course(const struct fast *fast, struct course course)
{
    return map_get(&fast->passages, span_of(&course, sizeof(course)));
}

static bool adopt(void *context, struct ledger_entry *entry)
{
    struct fast *fast = context;
    struct sandbox *sandbox = directory_find(fast->config.dns->directory, &entry->course.client.ip);
    struct lodger *lodger =
        sandbox && sandbox->owner == entry->owner && !find_course(fast, entry->course)
            ? lodger_for(fast, sandbox)
            : NULL;
    struct passage *passage = lodger ? passage_new(fast, lodger, entry) : NULL;

    sandbox_unref(sandbox);
    if (!passage)
        return false;
    passage->named = passage->logged = true;
    enlist(passage);
    passage->opened -= WRAP_MS;
    passage->checked = 0;
    return true;
}

/* Other programs mark connections too; one is weir's only if its source is its owner's. */
static void reconcile(struct fast *fast, const struct tracked *tracked)
{
    struct passage *passage = find_course(fast, (struct course){tracked->from, tracked->to});
    struct sandbox *sandbox = directory_find(fast->config.dns->directory, &tracked->from.ip);
    bool is_ours = sandbox && owner_mark(sandbox->owner) == (tracked->mark & MARK_OWNER_MASK);

    if (is_ours && passage) {
        passage->leased = tracked->mark & MARK_LEASED;
        passage->closing.begun =
            (tracked->mark & MARK_CLIENT_ENDED) && (tracked->mark & MARK_SERVER_ENDED);
    } else if (is_ours) {
        conntrack_mark_tcp(fast->config.conntrack_fd, &tracked->from, &tracked->to, MARK_STATE_MASK,
                           MARK_CUT);
    }
    sandbox_unref(sandbox);
}

bool fast_restore(struct fast *fast, struct error *err)
{
    tracked_list open = {0};
    bool ok = conntrack_list(fast->config.conntrack_fd, MARK_OPEN, &open) ||
              fail_errno(err, "cannot list the connections that are open");

    if (ok)
        ledger_sift(&fast->ledger, adopt, fast);
    for (size_t i = 0; ok && i < open.count; i++)
        reconcile(fast, &open.items[i]);
    free(open.items);
    MAP_FOREACH(struct lodger, lodger, &fast->lodgers)
        fast_recheck(fast, lodger->sandbox);
    return ok;
}
