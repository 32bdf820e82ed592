#include "base/writer.h"
#include "http/body.h"
#include "http/head.h"
#include "proxy/inspect/fifo.h"
#include "tests/unit/unit.h"

static struct header headers[HTTP_HEADERS_MAX];

/* The head's parts and the headers that go on, or why it is refused. */
static const char *described(const char *text)
{
    static char result[1024];
    struct writer out = writer_of(memset(result, 0, sizeof(result)), sizeof(result) - 1);
    struct http_head head;
    const char *why = (span_starts(span_str(text), "HTTP/")
                           ? http_read_response
                           : http_read_request)(span_str(text), headers, HTTP_HEADERS_MAX, &head);

    if (why)
        return why;
    if (head.status)
        writer_printf(&out, "%u ", head.status);
    writer_put(&out, head.status ? head.reason : head.path);
    writer_put(&out, head.query);
    for (size_t i = 0; i < head.count; i++)
        writer_printf(&out, "|%.*s=%.*s", SPAN_ARG(headers[i].name), SPAN_ARG(headers[i].value));
    writer_str(&out, head.framing == HTTP_FRAMING_CHUNKED ? " chunked" : "");
    writer_str(&out, head.closes ? " closes" : "");
    writer_str(&out, head.asks ? " switches" : "");
    return result;
}

#define GET "GET / HTTP/1.1\r\nHost: a\r\n"

static void heads_keep_only_what_goes_on(void **state)
{
    static const char *const cases[][2] = {
        {GET "Keep-Alive: 1\r\nB: 2\r\nConnection: close , c\r\nC: 3\r\nA:1 \r\n\r\n",
         "/|Host=a|B=2|A=1 closes"},
        {"GET http://a:80/x/?y=/z HTTP/1.1\r\nHost: a\r\n\r\n", "/x/?y=/z|Host=a"},
        {"GET http://a?y=/z HTTP/1.0\r\n\r\n", "/?y=/z closes"},
        {GET "Content-Length: 007\r\nTE: gzip\r\n\r\n", "/|Host=a|Content-Length=7"},
        {GET "Upgrade: WebSocket\r\nConnection: Upgrade\r\n\r\n",
         "/|Host=a|Upgrade=WebSocket switches"},
        {GET "Upgrade: websocket\r\n\r\n", "/|Host=a"},
        {GET "Upgrade: websocket\r\nConnection: upgrade\r\nContent-Length: 1\r\n\r\n",
         "/|Host=a|Content-Length=1"},
        {GET "Upgrade: h2c\r\nConnection: upgrade\r\n\r\n", "/|Host=a"},
        {GET "Upgrade: h2c, websocket\r\nConnection: upgrade\r\n\r\n", "/|Host=a switches"},
        {GET
         "Connection: a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a\r\n\r\n",
         "Connection lists more than 32 options"},
        {"HTTP/1.1 200 All Fine\nnot a header\nA: 1\n\n", "200 All Fine|A=1"},
        {"HTTP/1.0 200\r\nContent-Length: 1\r\nContent-Length: 1\r\n\r\n",
         "200 |Content-Length=1 closes"},
        {"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n",
         "200 OK chunked closes"},
        {"HTTP/1.1 204 OK\r\nContent-Length: 1\r\n\r\n", "204 OK"},
        {"HTTP/1.1 200 OK\r\nA: 1\rB: 2\r\n\r\n", "a header holds a control byte"},
        {"HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip\r\n\r\n",
         "Transfer-Encoding is not exactly chunked"},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        assert_string_equal(described(cases[i][0]), cases[i][1]);
}

static void a_head_ends_in_one_place_however_it_arrives(void **state)
{
    struct span text = span_str(GET "\r\nbody\r\n\r\n");
    size_t size = strlen(GET "\r\n");

    (void)state;
    for (size_t split = 0; split < size; split++) {
        size_t scanned = 0;

        assert_int_equal(http_head_size(span_head(text, split), &scanned), 0);
        assert_int_equal(http_head_size(text, &scanned), size);
    }
}

/* Data, then trailers in brackets, then what follows the body; or why it is refused. */
static const char *decoded(const char *text, size_t step, bool strict)
{
    static char result[256];
    struct writer out = writer_of(memset(result, 0, sizeof(result)), sizeof(result) - 1);
    struct http_body body = http_body_of(HTTP_FRAMING_CHUNKED, 0, strict);
    struct span rest = span_str(text), bytes;
    const char *why;

    for (size_t shown = 0;;) {
        struct cursor in = cursor_of(span_head(rest, shown));
        size_t before = cursor_left(&in);
        enum http_piece piece = http_body_next(&body, &in, &bytes, &why);

        if (piece == HTTP_PIECE_BAD || (piece == HTTP_PIECE_MORE && before == rest.len))
            return why ? why : "more";
        rest = span_skip(rest, before - cursor_left(&in));
        shown = cursor_left(&in) + (piece == HTTP_PIECE_MORE ? step : 0);
        if (piece != HTTP_PIECE_MORE)
            writer_printf(&out, piece == HTTP_PIECE_TRAILER ? "[%.*s]" : "%.*s",
                          SPAN_ARG(piece == HTTP_PIECE_END ? rest : bytes));
        if (piece == HTTP_PIECE_END)
            return result;
    }
}

static void chunks_read_alike_however_they_arrive(void **state)
{
    static const char *const cases[][3] = {
        {"2;a=\"b\"\r\nab\r\n01\r\n\n\r\n0\r\nX: 1\r\n\r\nNEXT", "ab\n[X: 1]NEXT",
         "ab\n[X: 1]NEXT"},
        {"1\na\n0\n\n", "a line ends in LF without CR", "a"},
        {"1 \r\na\r\n0\r\n\r\n", "what follows a chunk's size is not a valid extension", "a"},
        {"1\r\nab\r\n", "a chunk does not end where its size says",
         "a chunk does not end where its size says"},
        {"-1\r\n", "a chunk has no valid size", "a chunk has no valid size"},
        {"1\r\na\r\n0\r\n", "more", "more"},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        for (size_t step = 1; step <= strlen(cases[i][0]); step++) {
            assert_string_equal(decoded(cases[i][0], step, true), cases[i][1]);
            assert_string_equal(decoded(cases[i][0], step, false), cases[i][2]);
        }
    }
}

static void a_fifo_keeps_order_and_wipes_what_it_drops(void **state)
{
    struct fifo fifo = {.wipes = true};
    struct rng rng = {1};
    uint8_t put = 0, got = 0;

    (void)state;
    for (int round = 0; round < 5000; round++) {
        for (uint32_t count = rng_below(&rng, 300); count; count--, put++)
            fifo_put(&fifo, span_of(&put, 1));

        struct span front = span_head(fifo_span(&fifo), rng_below(&rng, 320));

        for (size_t i = 0; i < front.len; i++)
            assert_int_equal(front.data[i], got++);
        fifo_drop(&fifo, front.len);
        for (size_t i = 0; i < front.len; i++)
            assert_int_equal(front.data[i], 0);
    }
    assert_in_range(fifo.size, 1, 32768);
    fifo_free(&fifo);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(heads_keep_only_what_goes_on),
        cmocka_unit_test(a_head_ends_in_one_place_however_it_arrives),
        cmocka_unit_test(chunks_read_alike_however_they_arrive),
        cmocka_unit_test(a_fifo_keeps_order_and_wipes_what_it_drops),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
