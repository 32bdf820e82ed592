#include "proxy/inspect/h2.h"

#include <malloc.h>

#define CONNECTION_WINDOW (64 << 20)
#define STREAMS_PRESUMED 100 /* until the peer's settings say */

/* nghttp2 copies the headers that it is given, secrets among them. */
static void free_wiped(void *memory, void *context)
{
    (void)context;
    if (memory)
        explicit_bzero(memory, malloc_usable_size(memory));
    free(memory);
}

static void *allocate(size_t size, void *context)
{
    (void)context;
    return malloc(size);
}

static void *allocate_zeroed(size_t count, size_t size, void *context)
{
    (void)context;
    return calloc(count, size);
}

static void *reallocate(void *old, size_t size, void *context)
{
    void *memory = malloc(size);

    if (memory && old) {
        memcpy(memory, old, min_size(size, malloc_usable_size(old)));
        free_wiped(old, context);
    }
    return memory;
}

static bool make_session(struct h2 *h2, bool server, const nghttp2_session_callbacks *callbacks,
                         void *context)
{
    nghttp2_mem wiping = {NULL, allocate, free_wiped, allocate_zeroed, reallocate};
    nghttp2_option *option;

    if (nghttp2_option_new(&option) != 0)
        return false;
    nghttp2_option_set_no_auto_window_update(option, 1);
    nghttp2_option_set_no_closed_streams(option, 1);
    nghttp2_option_set_no_rfc9113_leading_and_trailing_ws_validation(option, 1);
    nghttp2_option_set_peer_max_concurrent_streams(option, STREAMS_PRESUMED);
    nghttp2_option_set_max_send_header_block_length(option, 2 * OUTBOUND_TEXT_MAX);

    int error =
        server ? nghttp2_session_server_new2(&h2->nghttp2, callbacks, context, option)
               : nghttp2_session_client_new3(&h2->nghttp2, callbacks, context, option, &wiping);

    nghttp2_option_del(option);
    return error == 0;
}

struct h2 *h2_new(bool server, void (*setup)(nghttp2_session_callbacks *), void *context,
                  const nghttp2_settings_entry *settings, size_t count)
{
    struct h2 *h2 = calloc(1, sizeof(*h2));
    nghttp2_session_callbacks *callbacks = NULL;
    bool made = h2 && nghttp2_session_callbacks_new(&callbacks) == 0;

    if (made)
        setup(callbacks);
    made = made && make_session(h2, server, callbacks, context) &&
           nghttp2_submit_settings(h2->nghttp2, NGHTTP2_FLAG_NONE, settings, count) == 0 &&
           nghttp2_session_set_local_window_size(h2->nghttp2, NGHTTP2_FLAG_NONE, 0,
                                                 CONNECTION_WINDOW) == 0;
    nghttp2_session_callbacks_del(callbacks);
    if (!made)
        h2_free(h2);
    return made ? h2 : NULL;
}

void h2_trim(struct h2 *h2)
{
    if (!h2)
        return;
    for (size_t i = 0; i < PSEUDO_COUNT; i++)
        fifo_trim(&h2->pseudo[i]);
    fifo_trim(&h2->cookies);
    fifo_trim(&h2->lines);
    fifo_free(&h2->text);
}

void h2_free(struct h2 *h2)
{
    if (!h2)
        return;
    h2_begin_block(h2);
    h2_trim(h2);
    nghttp2_session_del(h2->nghttp2);
    free(h2);
}

int h2_receive(struct h2 *h2, struct link *link)
{
    if (!link->in.len)
        return 0;

    ssize_t used = nghttp2_session_mem_recv(h2->nghttp2, fifo_span(&link->in).data, link->in.len);

    fifo_empty(&link->in);
    return used < 0 ? (int)used : 1;
}

int h2_send(struct h2 *h2, struct link *link)
{
    int moved = 0;

    while (link_has_room(link)) {
        const uint8_t *frame;
        ssize_t size = nghttp2_session_mem_send(h2->nghttp2, &frame);

        if (size <= 0)
            return size < 0 ? (int)size : moved;
        fifo_put(&link->out, span_of(frame, (size_t)size));
        if (link->out.wipes)
            explicit_bzero((void *)frame, (size_t)size); /* nghttp2's buffer; it is done with it */
        moved = 1;
    }
    return moved;
}

bool h2_is_finished(const struct h2 *h2)
{
    return !nghttp2_session_want_read(h2->nghttp2) && !nghttp2_session_want_write(h2->nghttp2);
}

void h2_reset(struct h2 *h2, int32_t stream, uint32_t code)
{
    nghttp2_session_set_stream_user_data(h2->nghttp2, stream, NULL);
    if (nghttp2_submit_rst_stream(h2->nghttp2, NGHTTP2_FLAG_NONE, stream, code) != 0)
        nghttp2_session_terminate_session(h2->nghttp2, NGHTTP2_INTERNAL_ERROR);
}

void h2_tend(struct h2 *h2, int32_t stream, struct body *incoming, struct body *outgoing)
{
    uint64_t gone = incoming->received - body_pending(incoming).len;

    if (gone > incoming->acknowledged && !incoming->end &&
        nghttp2_session_consume_stream(h2->nghttp2, stream, gone - incoming->acknowledged) == 0)
        incoming->acknowledged = gone;
    if (outgoing->deferred && (body_pending(outgoing).len || outgoing->end == END_WHOLE)) {
        outgoing->deferred = false;
        nghttp2_session_resume_data(h2->nghttp2, stream);
    }
}

static bool submit_trailers(struct h2 *h2, int32_t stream, const struct exchange *exchange,
                            const struct body *body, uint32_t *flags)
{
    struct header trailers[HTTP_HEADERS_MAX];
    nghttp2_nv fields[HTTP_HEADERS_MAX];
    size_t count = exchange_trailers(exchange, body, trailers);

    if (!count)
        return true;
    for (size_t i = 0; i < count; i++)
        fields[i] = h2_field(trailers[i].name, trailers[i].value, NGHTTP2_NV_FLAG_NONE);
    *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
    return nghttp2_submit_trailer(h2->nghttp2, stream, fields, count) == 0;
}

ssize_t h2_read_body(struct h2 *h2, int32_t stream, const struct exchange *exchange,
                     struct body *body, uint8_t *room, size_t size, uint32_t *flags)
{
    struct span bytes = span_head(body_pending(body), size);

    memcpy(room, bytes.data, bytes.len);
    body_take(body, bytes.len);
    if (body->end == END_WHOLE && !body_pending(body).len) {
        body->passed = true;
        *flags |= NGHTTP2_DATA_FLAG_EOF;
        if (!submit_trailers(h2, stream, exchange, body, flags))
            return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    }
    body->deferred = !bytes.len && !body->passed;
    return body->deferred ? NGHTTP2_ERR_DEFERRED : (ssize_t)bytes.len;
}
