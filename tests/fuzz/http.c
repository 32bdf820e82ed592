#include "tests/fuzz/http.h"

static void from_client(void *watch, struct span bytes, struct step *out)
{
    http_watch_client(watch, bytes, out);
}

static void from_server(void *watch, struct span bytes, struct step *out)
{
    http_watch_server(watch, bytes, out);
}

static void accept_request(void *watch)
{
    http_watch_accept(watch);
}

struct stream http_client_stream(struct http_watch *watch)
{
    return stream_of(watch, from_client, accept_request);
}

struct stream http_server_stream(struct http_watch *watch)
{
    return stream_of(watch, from_server, NULL);
}

void assert_one_request(struct span bytes)
{
    struct http_watch watch = {0};
    struct stream client = http_client_stream(&watch);

    stream_send(&client, bytes);
    stream_free(&client);
    if (client.why)
        fail_msg("%s:\n%.*s", client.why, SPAN_ARG(bytes));
    assert_int_equal(client.passed, bytes.len);
    assert_int_equal(client.unseen, 0);
    assert_int_equal(watch.unanswered, 1);
    assert_int_equal(http_watch_turn(&watch), HTTP_TURN_LATER);
}
