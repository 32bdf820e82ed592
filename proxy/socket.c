#include "proxy/socket.h"

#include <errno.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

const struct ip LOOPBACKS[2] = {{IP_V4, {127, 0, 0, 1}}, {IP_V6, {[15] = 1}}};

bool socket_tune(int fd)
{
    int on = 1;

    return setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) == 0 &&
           setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof(on)) == 0;
}

void socket_ack_promptly(int fd, bool promptly)
{
    int value = promptly;

    setsockopt(fd, IPPROTO_TCP, TCP_QUICKACK, &value, sizeof(value));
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

bool socket_has_error(int fd)
{
    int error = 0;
    socklen_t len = sizeof(error);

    return getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &len) != 0 || error != 0;
}

bool socket_has_unsent(int fd)
{
    struct tcp_info info;
    socklen_t len = sizeof(info);
    int unsent = 0;

    return ioctl(fd, SIOCOUTQNSD, &unsent) == 0 && unsent > 0 &&
           getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &len) == 0 && info.tcpi_state != TCP_CLOSE;
}

const char *socket_failure(int number)
{
    return number == ECONNREFUSED                            ? "the connection was refused"
           : number == ENETUNREACH || number == EHOSTUNREACH ? "there is no route to it"
           : number == ETIMEDOUT                             ? "the connection timed out"
           : number == EMFILE || number == ENFILE ? "weir has run out of file descriptors"
                                                  : "the connection failed";
}
