#include "base/clock.h"
#include "nft/conntrack.h"
#include "proxy/fast/internal.h"

/* Clients repeat a SYN after a second. If it is a first packet again by then, it finds the proxy.
 */
#define ANSWER_MS 800
#define HELLO_MS 30000
#define RESEND_MS 200 /* it doubles each time */
#define RESENDS_MAX 5
#define RESEND_BYTES 512 /* they fit any path, and the first copy may have been too large */
#define ALERT_MS 250

#define PACKETS_MAX 16384
#define KEPT_MAX (16U << 20) /* for each sandbox */

static struct handshake *handshake_of(const struct passage *passage)
{
    return &passage->watch->handshake;
}

static void send_segment(const struct passage *passage, struct segment segment)
{
    inject(&passage->fast->config.injector, &segment);
}

static void set_timer(struct passage *passage, int64_t ms)
{
    if (!timer_start(&passage->watch->timer, ms))
        event_active(&passage->watch->timer, EV_TIMEOUT, 1);
}

static void let_bytes_go(struct passage *passage)
{
    handshake_end(handshake_of(passage));
    passage->lodger->kept -= passage->watch->kept;
    passage->watch->kept = 0;
}

void watch_stop(struct passage *passage)
{
    struct watch *watch = passage->watch;

    if (!watch)
        return;
    event_del(&watch->timer);
    waiter_cancel(&watch->lookup.waiter);
    let_bytes_go(passage);
    free(watch);
    passage->watch = NULL;
    passage->lodger->watched--;
}

static void finish(struct passage *passage)
{
    name_log_end(passage, NULL, NULL);
    passage_free(passage);
}

/* If the server has not had all that was sent, it answers with an ACK, and the kernel resets it. */
static void reset_server(const struct passage *passage)
{
    queue_flush(passage->fast->queue);
    conntrack_mark_tcp(passage->fast->config.conntrack_fd, &passage->course.client,
                       &passage->course.server, MARK_STATE_MASK, MARK_CUT);
    send_segment(passage, handshake_to_server(handshake_of(passage), TH_RST));
}

void watch_reset(struct passage *passage)
{
    const struct handshake *handshake = handshake_of(passage);

    if (!handshake->answered) {
        conntrack_forget_tcp(passage->fast->config.conntrack_fd, &passage->course.client,
                             &passage->course.server);
    } else {
        if (!passage->watch->refused)
            reset_server(passage);
        send_segment(passage, handshake_to_client(handshake, TH_RST | TH_ACK));
    }
    finish(passage);
}

/* The reset comes a little later, since some stacks drop what is unread when it does. */
void watch_refuse(struct passage *passage, const struct view *view)
{
    struct handshake *handshake = handshake_of(passage);
    struct segment alert = handshake_to_client(handshake, TH_ACK | TH_PUSH | TH_FIN);

    if (!view || stack_resets(view->stack) || !handshake->answered || handshake->server.ended) {
        watch_reset(passage);
        return;
    }
    name_log_end(passage, NULL, NULL);
    waiter_cancel(&passage->watch->lookup.waiter);
    alert.payload = tls_denial();
    reset_server(passage);
    send_segment(passage, alert);
    handshake->heard += (uint32_t)alert.payload.len;
    handshake->server.ended = passage->watch->refused = true;
    let_bytes_go(passage);
    set_timer(passage, ALERT_MS);
}

static void send_own(struct passage *passage)
{
    struct segment segment;
    size_t most = passage->watch->resends ? RESEND_BYTES : INJECT_PAYLOAD_MAX;
    bool sent_bytes = false;

    while (handshake_next(handshake_of(passage), most, &segment)) {
        send_segment(passage, segment);
        sent_bytes |= segment.payload.len > 0;
    }
    if (sent_bytes)
        set_timer(passage, (int64_t)RESEND_MS << passage->watch->resends);
}

static void leave_to_proxy(struct passage *passage)
{
    choice_note_answer(passage, false);
    watch_reset(passage);
}

static void on_timer(int fd, short what, void *context)
{
    struct passage *passage = context;
    struct watch *watch = passage->watch;
    struct handshake *handshake = &watch->handshake;
    int64_t left = watch->deadline - clock_now();

    (void)fd;
    (void)what;
    if (!handshake->answered) {
        leave_to_proxy(passage);
    } else if (watch->refused || (left <= 0 && handshake->filled == 0)) {
        watch_reset(passage);
    } else if (left <= 0 && !passage->named) {
        name_refuse(passage, CODE_MALFORMED, "its hello or request did not arrive in time");
    } else if (left <= 0) {
        name_divert(passage, "the server did not answer its hello");
    } else {
        set_timer(passage, left);
        if (handshake_is_owing(handshake) && watch->resends++ < RESENDS_MAX)
            handshake_resend(handshake);
        send_own(passage);
    }
}

bool watch_start(struct passage *passage, const struct handshake *handshake)
{
    struct watch *watch = passage->watch = malloc(sizeof(*watch));

    if (!watch)
        return false;
    passage->lodger->watched++;
    *watch = (struct watch){.handshake = *handshake, .deadline = clock_now() + HELLO_MS};
    evtimer_assign(&watch->timer, loop_base(passage->fast->config.dns->loop), on_timer, passage);
    return timer_start(&watch->timer, ANSWER_MS);
}

static void accept_hello(struct passage *passage, uint32_t count)
{
    passage->watch->deadline = clock_now() + HELLO_MS;
    handshake_accept(handshake_of(passage), count);
}

void watch_resume(struct passage *passage)
{
    accept_hello(passage, passage->watch->deferred);
    send_own(passage);
}

/* Only a connection that has just grown is held to the sandbox's limit. */
static bool is_within_limits(struct passage *passage)
{
    struct watch *watch = passage->watch;
    size_t growth = watch->handshake.capacity - watch->kept;

    passage->lodger->kept += growth;
    watch->kept += growth;
    return ++watch->packets <= PACKETS_MAX && (!growth || passage->lodger->kept <= KEPT_MAX);
}

/* Does what a turn asks for, unless that is to judge a hello. It may free the connection. */
static struct queue_verdict act(struct passage *passage, enum turn turn, const struct step *step)
{
    switch (turn) {
    case TURN_OPEN:
        return open_begin(passage);
    case TURN_RESET:
        finish(passage);
        return PASS_IT;
    case TURN_REFUSE:
        name_refuse(passage, CODE_MALFORMED, step->why);
        break;
    case TURN_NOT_TLS:
        name_judge(passage, NULL);
        break;
    case TURN_ABANDON:
        watch_reset(passage);
        break;
    case TURN_UNANSWERED:
        leave_to_proxy(passage);
        break;
    default:
        if (!is_within_limits(passage)) {
            name_refuse(passage, CODE_LIMIT, "too much has been sent before the servers' hellos");
            break;
        }
        send_own(passage);
        return turn == TURN_PASS ? PASS_IT : DROP_IT;
    }
    return DROP_IT;
}

/* The server gets what weir has read, and not the sandbox's packet, which may still change. */
static struct queue_verdict pass_copy(const struct passage *passage, const struct segment *segment)
{
    if (passage->fast->passes_copies)
        return (struct queue_verdict){.action = QUEUE_PASS_COPY};

    struct segment piece = *segment;
    struct span rest = segment->payload;

    do {
        piece.payload = span_head(rest, INJECT_PAYLOAD_MAX);
        rest = span_skip(rest, piece.payload.len);
        piece.flags = rest.len ? segment->flags & ~TH_FIN : segment->flags;
        send_segment(passage, piece);
        piece.seq += (uint32_t)piece.payload.len;
    } while (rest.len);
    return DROP_IT;
}

static struct queue_verdict from_client(struct passage *passage, const struct segment *segment)
{
    struct step step;
    enum turn turn;

    while ((turn = handshake_client(handshake_of(passage), segment, &step)) == TURN_JUDGE) {
        enum naming_result result = name_judge(passage, &step);

        if (result == NAMING_ENDED)
            return DROP_IT;
        if (result == NAMING_WAITS) {
            passage->watch->deferred = (uint32_t)step.count;
            handshake_defer(handshake_of(passage), passage->watch->deferred);
            break;
        }
        accept_hello(passage, (uint32_t)step.count);
    }

    struct queue_verdict verdict = act(passage, turn, &step);

    return verdict.action == QUEUE_PASS && !(segment->flags & TH_SYN) ? pass_copy(passage, segment)
                                                                      : verdict;
}

static struct queue_verdict from_server(struct passage *passage, const struct segment *segment)
{
    struct handshake *handshake = handshake_of(passage);
    bool was_answered = handshake->answered;
    struct step step;
    enum turn turn = handshake_server(handshake, segment, &step);

    if (handshake->answered && !was_answered)
        choice_note_answer(passage, true);
    return act(passage, turn, &step);
}

struct queue_verdict watch_packet(struct passage *passage, enum direction direction,
                                  const struct segment *segment)
{
    if (passage->watch->refused)
        return ORDER(MARK_CUT);
    return direction == OUTWARD ? from_client(passage, segment) : from_server(passage, segment);
}
