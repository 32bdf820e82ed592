/* The HTTP watch as two streams. The other readers and writers of HTTP are held against it. */
#pragma once

#include "http/watch.h"
#include "tests/unit/stream.h"

struct stream http_client_stream(struct http_watch *watch);
struct stream http_server_stream(struct http_watch *watch);

/* That the watch takes the bytes for one whole request, and nothing more. */
void assert_one_request(struct span bytes);
