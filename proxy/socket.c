#include "proxy/socket.h"

#include <errno.h>
#include <netinet/tcp.h>

const struct ip LOOPBACKS[2] = {{IP_V4, {127, 0, 0, 1}}, {IP_V6, {[15] = 1}}};

bool socket_tune(int fd)
{
    int on = 1;

    return setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) == 0 &&
           setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof(on)) == 0;
}

void socket_hold_ack(int fd)
{
    int on = 1;

    /* Unlike TCP_QUICKACK, this delays no later acknowledgement. */
    setsockopt(fd, IPPROTO_TCP, TCP_DEFER_ACCEPT, &on, sizeof(on));
}

void reset_socket(int fd)
{
    struct linger abort_at_once = {.l_onoff = 1, .l_linger = 0};

    setsockopt(fd, SOL_SOCKET, SO_LINGER, &abort_at_once, sizeof(abort_at_once));
    close(fd);
}

const char *socket_failure(int number)
{
    return number == ECONNREFUSED                            ? "the connection was refused"
           : number == ENETUNREACH || number == EHOSTUNREACH ? "there is no route to it"
           : number == ETIMEDOUT                             ? "the connection timed out"
           : number == EMFILE || number == ENFILE ? "weir has run out of file descriptors"
                                                  : "the connection failed";
}
