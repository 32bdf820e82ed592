#include "proxy/fast/handshake.h"

#include "sni/record.h"

#define CONTROL_FLAGS (TH_SYN | TH_ACK | TH_FIN | TH_RST | TH_URG)
#define LEAST_CAPACITY 2048

static uint32_t later(uint32_t a, uint32_t b)
{
    return a > b ? a : b;
}

static bool is_bare(const struct segment *segment, uint8_t flags)
{
    return (segment->flags & CONTROL_FLAGS) == flags && segment->plain && segment->length == 0;
}

static enum turn refuse(struct step *step, const char *why)
{
    step->why = why;
    return TURN_REFUSE;
}

static void note(struct handshake_end *end, const struct segment *segment)
{
    end->window = segment->window;
    if (segment->has_stamps)
        end->stamp = segment->stamp;
}

bool handshake_begin(struct handshake *handshake, const struct segment *syn)
{
    *handshake = (struct handshake){
        .client = {.at = syn->source, .start = syn->seq + 1},
        .server.at = syn->destination,
    };
    return is_bare(syn, TH_SYN);
}

void handshake_end(struct handshake *handshake)
{
    free(handshake->bytes);
    handshake->bytes = NULL;
}

static bool make_room(struct handshake *h, uint32_t size)
{
    if (size <= h->capacity)
        return true;

    uint32_t capacity = later(later(size, LEAST_CAPACITY), 2 * h->capacity);
    uint8_t *bytes = realloc(h->bytes, capacity);

    if (!bytes)
        return false;
    h->bytes = bytes;
    h->capacity = capacity;
    return true;
}

/* Keeps what is new of a payload that starts within the bytes kept so far. */
static enum turn keep(struct handshake *h, uint32_t at, struct span payload, struct step *step)
{
    struct span known = span_head(payload, h->filled - at), fresh = span_skip(payload, known.len);

    if (known.len && !span_equal(known, span_of(h->bytes + at, known.len)))
        return refuse(step, "it sent the same part of its stream twice, with other bytes");
    if (fresh.len == 0)
        return TURN_PASS;
    if (h->client.ended || h->filled + fresh.len > HANDSHAKE_BYTES_MAX ||
        !make_room(h, h->filled + (uint32_t)fresh.len))
        return TURN_DROP;
    memcpy(h->bytes + h->filled, fresh.data, fresh.len);
    h->filled += (uint32_t)fresh.len;
    return TURN_PASS;
}

/* Advances `passed`. After TURN_PASS, the step is STEP_MORE only in the middle of a hello. */
static enum turn screen(struct handshake *h, struct step *step)
{
    for (step->kind = STEP_PASS; h->passed < h->filled;) {
        struct span rest = span_of(h->bytes + h->passed, h->filled - h->passed);
        uint32_t count = (uint32_t)min_size(h->credit, rest.len);

        h->passed += count;
        h->credit -= count;
        if (count)
            continue;
        if (h->passed == 0 && tls_sniff(rest) == SNIFF_NO)
            return TURN_NOT_TLS;
        tls_watch_client(&h->tls, rest, step);
        if (step->kind == STEP_JUDGE || step->kind == STEP_REFUSE)
            return step->kind == STEP_JUDGE ? TURN_JUDGE : TURN_REFUSE;
        if (step->kind == STEP_MORE && tls_sniff(rest) == SNIFF_NO)
            step->kind = STEP_WAIT;
        if (step->kind != STEP_PASS)
            break;
        h->credit = (uint32_t)step->count;
    }
    return TURN_PASS;
}

static bool is_over(const struct handshake *h)
{
    return h->client.ended && h->server.ended;
}

/*
 * A server that takes SYN cookies learns where the stream starts from the first segment that
 * reaches it, and the client could have an earlier one get lost. So a segment that starts beyond
 * what the server has acknowledged never goes before a copy of the hello from weir.
 */
static enum turn release(struct handshake *h, uint32_t at, const struct segment *segment)
{
    uint32_t end = at + segment->length;
    bool fin = segment->flags & TH_FIN;

    if (at < h->hello_end && (at > h->acked || end > h->passed)) {
        h->taken = later(h->taken, h->hello_end);
        return TURN_DROP;
    }
    if (end > h->passed || (fin ? end != h->filled : end <= h->acked))
        return TURN_DROP;
    if (at > 0 && h->acked == 0)
        h->taken = later(h->taken, h->hello_end);
    h->released = later(h->released, end);
    h->client.ended |= fin;
    return is_over(h) ? TURN_OPEN : TURN_PASS;
}

static enum turn take_stream(struct handshake *h, uint32_t at, const struct segment *segment,
                             struct step *step)
{
    bool fin = segment->flags & TH_FIN;

    if (at > h->filled) {
        h->owes_ack = h->hello_end == 0;
        return TURN_DROP;
    }
    if (fin && h->filled + segment->length == 0)
        return TURN_ABANDON;
    if (h->server.ended && segment->length)
        return TURN_DROP;

    enum turn turn = keep(h, at, segment->payload, step);

    if (turn == TURN_PASS)
        turn = screen(h, step);
    if (turn != TURN_PASS)
        return turn;
    if (step->kind != STEP_MORE)
        return release(h, at, segment);
    if (fin)
        return refuse(step, "it ended in the middle of a hello or a request");
    h->taken = h->filled;
    h->owes_ack = true;
    return TURN_DROP;
}

enum turn handshake_client(struct handshake *h, const struct segment *segment, struct step *step)
{
    uint32_t at = segment->seq - h->client.start;

    if (segment->flags & TH_RST)
        return TURN_ABANDON;
    if (segment->flags & TH_SYN)
        return is_bare(segment, TH_SYN) && segment->seq + 1 == h->client.start
                   ? TURN_PASS
                   : refuse(step, "it sent a second SYN that differs from the first");
    if (segment->flags & TH_URG)
        return refuse(step, "it sent urgent data before the server's hello");
    /* With a SYN cookie, another acknowledgement would move the start of the stream. */
    if (!h->answered || !segment->plain || segment->payload.len != segment->length ||
        !(segment->flags & TH_ACK) || segment->ack - h->server.start > h->heard + h->server.ended)
        return TURN_DROP;
    note(&h->client, segment);
    if (segment->length || (segment->flags & TH_FIN))
        return take_stream(h, at, segment, step);
    return at == 0 || h->acked > 0 ? TURN_PASS : TURN_DROP;
}

static enum turn take_answer(struct handshake *h, const struct segment *segment, struct step *step)
{
    bool fits = is_bare(segment, TH_SYN | TH_ACK) && segment->ack == h->client.start;

    if (h->answered)
        return fits && segment->seq + 1 == h->server.start
                   ? TURN_PASS
                   : refuse(step, "the server answered its SYN in two ways");
    /* A SYN proxy opens its window only on the client's first ACK, which the rules drop. */
    if (!fits || segment->window == 0)
        return TURN_UNANSWERED;
    h->answered = true;
    h->server.start = segment->seq + 1;
    h->has_stamps = segment->has_stamps;
    note(&h->server, segment);
    return TURN_PASS;
}

enum turn handshake_server(struct handshake *h, const struct segment *segment, struct step *step)
{
    uint32_t at = segment->seq - h->server.start, acked = segment->ack - h->client.start;

    if (segment->flags & TH_RST)
        return h->answered ? TURN_RESET : TURN_UNANSWERED;
    if (segment->flags & TH_SYN)
        return take_answer(h, segment, step);
    if (!h->answered || !(segment->flags & TH_ACK) || acked > h->released + h->client.ended)
        return TURN_DROP;
    h->acked = later(h->acked, (uint32_t)min_size(acked, h->released));
    if (segment->length == 0 && !(segment->flags & TH_FIN))
        return TURN_PASS;
    /* It will send again what comes out of order, or before it has read anything. */
    if (at > h->heard || segment->payload.len != segment->length ||
        (segment->length && h->acked == 0))
        return TURN_DROP;

    struct span fresh = span_skip(segment->payload, h->heard - at);

    note(&h->server, segment);
    tls_watch_server(&h->tls, fresh, step);
    h->heard += (uint32_t)fresh.len;
    h->server.ended |= (segment->flags & TH_FIN) != 0;
    return (tls_watch_is_agreed(&h->tls) && h->acked >= h->hello_end) || is_over(h) ? TURN_OPEN
                                                                                    : TURN_PASS;
}

void handshake_accept(struct handshake *h, uint32_t count)
{
    tls_watch_accept(&h->tls);
    h->hello_end = h->passed += count;
    if (h->taken > h->acked)
        h->taken = later(h->taken, h->hello_end);
}

void handshake_defer(struct handshake *h, uint32_t count)
{
    h->taken = later(h->taken, h->passed + count);
    h->owes_ack = true;
}

static struct segment between(const struct handshake *h, const struct handshake_end *from,
                              const struct handshake_end *to, uint8_t flags)
{
    return (struct segment){
        .source = from->at,
        .destination = to->at,
        .window = from->window,
        .flags = flags,
        .has_stamps = h->has_stamps && !(flags & TH_RST),
        .stamp = from->stamp,
        .echo = to->stamp,
    };
}

struct segment handshake_to_client(const struct handshake *h, uint8_t flags)
{
    struct segment segment = between(h, &h->server, &h->client, flags);

    segment.seq = h->server.start + h->heard + h->server.ended;
    segment.ack = h->client.start + h->filled;
    return segment;
}

struct segment handshake_to_server(const struct handshake *h, uint8_t flags)
{
    struct segment segment = between(h, &h->client, &h->server, flags);

    segment.seq = h->client.start + h->released + h->client.ended;
    segment.ack = h->server.start + h->heard;
    return segment;
}

static uint32_t duty(const struct handshake *h)
{
    return h->server.ended ? 0 : (uint32_t)min_size(h->taken, h->passed);
}

bool handshake_next(struct handshake *h, size_t most, struct segment *out)
{
    uint32_t from = later(h->sent, h->acked);

    if (h->owes_ack) {
        h->owes_ack = false;
        *out = handshake_to_client(h, TH_ACK);
        out->ack = h->client.start + later(h->taken, h->acked);
        return true;
    }
    if (from >= duty(h))
        return false;
    *out = handshake_to_server(h, TH_ACK | TH_PUSH);
    out->seq = h->client.start + from;
    out->payload = span_head(span_of(h->bytes + from, duty(h) - from), most);
    h->sent = from + (uint32_t)out->payload.len;
    h->released = later(h->released, h->sent);
    return true;
}

bool handshake_is_owing(const struct handshake *h)
{
    return h->acked < duty(h);
}

void handshake_resend(struct handshake *h)
{
    h->sent = 0;
}
