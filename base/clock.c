#include "base/clock.h"

#include <string.h>
#include <time.h>

static int64_t read_clock(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

int64_t clock_now(void)
{
    return read_clock(CLOCK_BOOTTIME);
}

int64_t clock_wall(void)
{
    return read_clock(CLOCK_REALTIME);
}

struct time_text time_text(int64_t wall)
{
    /* Events come many to a second, and the calendar is the slow part. */
    static _Thread_local struct time_text out;
    static _Thread_local time_t cached = -1;
    static _Thread_local size_t len;
    time_t seconds = wall / 1000;
    unsigned ms = (unsigned)(wall % 1000) % 1000;
    struct tm calendar;

    if (seconds != cached) {
        len = strftime(out.text, sizeof(out.text) - sizeof(".000Z"), "%FT%T",
                       gmtime_r(&seconds, &calendar));
        memcpy(out.text + len, ".000Z", sizeof(".000Z"));
        cached = seconds;
    }
    for (size_t place = 3; place > 0; place--, ms /= 10)
        out.text[len + place] = (char)('0' + ms % 10);
    return out;
}
