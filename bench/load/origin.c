#include <errno.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "bench/load/load.h"

#define RECORD_HEADER 5
#define RECORD_BYTES (16 << 10) /* with its header */

static const char SERVER_HELLO[95] = "\x16\3\3\0\x5a\2\0\0\x56\3\3" /* the headers */
                                     "any random but that of a retry.."
                                     "\0\x13\1\0\0\x2e\0\x2b\0\2\3\4" /* TLS 1.3 */
                                     "\0\x33\0\x24\0\x1d\0\x20\x09";  /* an X25519 share */

struct peer {
    int fd;
    size_t got, sent;
    uint8_t head[WISH_AT + 1];
};

static uint8_t reply[REPLY_BYTES], chunk[CHUNK_BYTES];

static void frame(uint8_t *record, size_t size)
{
    size_t len = size - RECORD_HEADER;

    memcpy(record, (uint8_t[]){23, 3, 3, (uint8_t)(len >> 8), (uint8_t)len}, RECORD_HEADER);
}

static void prepare(void)
{
    memcpy(reply, SERVER_HELLO, sizeof(SERVER_HELLO));
    frame(reply + sizeof(SERVER_HELLO), sizeof(reply) - sizeof(SERVER_HELLO));
    for (size_t at = 0; at < sizeof(chunk); at += RECORD_BYTES)
        frame(chunk + at, RECORD_BYTES);
}

static bool has_hello(const struct peer *peer)
{
    return peer->got > WISH_AT &&
           peer->got >= RECORD_HEADER + (size_t)(peer->head[3] << 8 | peer->head[4]);
}

/* Each of these returns whether the connection goes on. */
static bool read_hello(struct peer *peer)
{
    uint8_t bytes[HELLO_MAX];
    ssize_t len = recv(peer->fd, bytes, sizeof(bytes), 0);

    if (len <= 0)
        return len < 0 && errno == EAGAIN;
    for (size_t i = 0; i < (size_t)len && peer->got + i < sizeof(peer->head); i++)
        peer->head[peer->got + i] = bytes[i];
    peer->got += (size_t)len;
    return !has_hello(peer) ||
           (send(peer->fd, reply, sizeof(reply), MSG_NOSIGNAL) == sizeof(reply) &&
            peer->head[WISH_AT] != WISH_SHORT);
}

/* One chunk a turn, so that many streams share the thread; asking again gives the next turn. */
static bool pour(int poller, struct peer *peer)
{
    struct epoll_event again = {.events = EPOLLOUT | EPOLLRDHUP | EPOLLET, .data.ptr = peer};
    size_t at = peer->sent % RECORD_BYTES;
    ssize_t len = send(peer->fd, chunk + at, sizeof(chunk) - at, MSG_NOSIGNAL);

    if (len < 0 && errno != EAGAIN)
        return false;
    peer->sent += len > 0 ? (size_t)len : 0;
    return epoll_ctl(poller, EPOLL_CTL_MOD, peer->fd, &again) == 0;
}

static void serve(int poller, struct peer *peer, uint32_t events)
{
    bool lives = !(events & (EPOLLERR | EPOLLRDHUP)) && (has_hello(peer) || read_hello(peer));

    if (lives && has_hello(peer) && peer->head[WISH_AT] == WISH_BULK)
        lives = pour(poller, peer);
    if (!lives) {
        close(peer->fd);
        free(peer);
    }
}

static void watch(int poller, int fd, uint32_t events, void *context)
{
    struct epoll_event event = {.events = events, .data.ptr = context};

    need(epoll_ctl(poller, EPOLL_CTL_ADD, fd, &event) == 0, "epoll_ctl");
}

static void admit(int poller, int listener)
{
    for (int fd; (fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK)) >= 0;) {
        struct peer *peer = calloc(1, sizeof(*peer));

        need(peer, "calloc");
        peer->fd = fd;
        watch(poller, fd, EPOLLIN | EPOLLRDHUP | EPOLLET, peer);
    }
    need(errno == EAGAIN || errno == ECONNABORTED, "accept");
}

void run_origin(const struct sockaddr_in *at)
{
    int poller = epoll_create1(0), listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    int on = 1;

    prepare();
    need(poller >= 0 && listener >= 0 &&
             setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) == 0 &&
             setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) == 0 &&
             bind(listener, (const struct sockaddr *)at, sizeof(*at)) == 0 &&
             listen(listener, SOMAXCONN) == 0,
         "listen");
    watch(poller, listener, EPOLLIN | EPOLLET, &listener);
    watch(poller, STDIN_FILENO, EPOLLIN, NULL);
    need(puts("ready") >= 0 && fflush(stdout) == 0, "stdout");
    for (;;) {
        struct epoll_event events[EVENTS_MAX];
        int count = epoll_wait(poller, events, EVENTS_MAX, -1);

        for (int i = 0; i < count; i++) {
            if (!events[i].data.ptr)
                return;
            if (events[i].data.ptr == &listener)
                admit(poller, listener);
            else
                serve(poller, events[i].data.ptr, events[i].events);
        }
    }
}
