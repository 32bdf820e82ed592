#include "base/loop.h"

#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>

#include "base/clock.h"

/* The loop polls again after this many callbacks, so one that re-arms itself starves nobody. */
#define CALLBACKS_PER_POLL 64

struct loop {
    struct event_base *base;
    struct event *woken;
    int wake;
    pthread_mutex_t lock;
    struct task *first, **last;
};

static struct event_base *new_base(void)
{
    struct event_config *config = event_config_new();
    struct event_base *base = NULL;

    if (!config)
        return NULL;
    if (event_config_require_features(config, EV_FEATURE_ET) == 0 &&
        event_config_set_flag(config, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_IGNORE_ENV) == 0 &&
        event_config_set_max_dispatch_interval(config, NULL, CALLBACKS_PER_POLL, 0) == 0)
        base = event_base_new_with_config(config);
    event_config_free(config);
    return base;
}

static void on_wake(int fd, short what, void *loop)
{
    eventfd_t count;

    (void)what;
    eventfd_read(fd, &count);
    loop_run_tasks(loop);
}

struct loop *loop_new(struct error *err)
{
    struct loop *loop = calloc(1, sizeof(*loop));

    if (loop) {
        pthread_mutex_init(&loop->lock, NULL);
        loop->last = &loop->first;
        loop->wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
        loop->base = loop->wake >= 0 ? new_base() : NULL;
        loop->woken = loop->base ? loop_watch(loop, loop->wake, on_wake, loop) : NULL;
        if (loop->woken)
            return loop;
    }
    error_set_errno(err, "cannot make an event loop");
    loop_free(loop);
    return NULL;
}

void loop_free(struct loop *loop)
{
    if (!loop)
        return;
    event_release(loop->woken);
    if (loop->base)
        event_base_free(loop->base);
    close_fd(&loop->wake);
    pthread_mutex_destroy(&loop->lock);
    free(loop);
}

struct event_base *loop_base(const struct loop *loop)
{
    return loop->base;
}

void loop_run(struct loop *loop)
{
    event_base_dispatch(loop->base);
}

void loop_stop(struct loop *loop)
{
    event_base_loopbreak(loop->base);
}

void loop_post(struct loop *loop, struct task *task)
{
    task->next = NULL;
    pthread_mutex_lock(&loop->lock);
    bool was_empty = loop->first == NULL;

    *loop->last = task;
    loop->last = &task->next;
    pthread_mutex_unlock(&loop->lock);
    if (was_empty)
        eventfd_write(loop->wake, 1);
}

void loop_run_tasks(struct loop *loop)
{
    pthread_mutex_lock(&loop->lock);
    struct task *task = loop->first;

    loop->first = NULL;
    loop->last = &loop->first;
    pthread_mutex_unlock(&loop->lock);
    while (task) {
        struct task *next = task->next;

        task->run(task);
        task = next;
    }
}

bool timer_start(struct event *timer, int64_t ms)
{
    struct timeval delay = timeval_of(ms > 0 ? ms : 0);

    return event_add(timer, &delay) == 0;
}

struct event *loop_watch(struct loop *loop, int fd, event_callback_fn ready, void *context)
{
    struct event *event = event_new(loop->base, fd, EV_READ | EV_PERSIST, ready, context);

    if (event && event_add(event, NULL) != 0) {
        event_free(event);
        return NULL;
    }
    return event;
}

void event_release(struct event *event)
{
    if (event)
        event_free(event);
}

static void on_signals(int fd, short what, void *context)
{
    const struct signal_watch *watch = context;
    struct signalfd_siginfo info;

    (void)what;
    while (read(fd, &info, sizeof(info)) == sizeof(info))
        watch->take(watch->context, &info);
}

bool loop_watch_signals(struct loop *loop, struct signal_watch *watch, const int *numbers,
                        size_t count, struct error *err)
{
    sigset_t taken;

    sigemptyset(&taken);
    for (size_t i = 0; i < count; i++)
        sigaddset(&taken, numbers[i]);
    sigprocmask(SIG_BLOCK, &taken, NULL);

    AUTO_CLOSE int fd = signalfd(-1, &taken, SFD_CLOEXEC | SFD_NONBLOCK);

    if (fd < 0 || !(watch->event = loop_watch(loop, fd, on_signals, watch)))
        return fail_errno(err, "cannot watch for signals");
    take_fd(&fd);
    return true;
}

void signal_watch_end(struct signal_watch *watch)
{
    int fd = watch->event ? event_get_fd(watch->event) : -1;

    event_release(watch->event);
    close_fd(&fd);
    watch->event = NULL;
}
