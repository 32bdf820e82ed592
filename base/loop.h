/*
 * One thread's event loop, with a mailbox. What a loop owns is touched by its thread alone; other
 * threads post tasks to it. Tasks run in the order in which they were posted.
 */
#pragma once

#include <event2/event.h>
#include <event2/event_struct.h>
#include <sys/signalfd.h>

#include "base/error.h"

struct loop;

/* Embedded in what it works on, so that posting cannot fail. */
struct task {
    void (*run)(struct task *task);
    struct task *next;
};

MUST_USE struct loop *loop_new(struct error *err);
void loop_free(struct loop *loop); /* takes NULL too */

struct event_base *loop_base(const struct loop *loop);

/* Runs until loop_stop(), which is for the loop's own thread. */
void loop_run(struct loop *loop);
void loop_stop(struct loop *loop);

/* For any thread. */
void loop_post(struct loop *loop, struct task *task);

/* Runs the tasks that have been posted so far. */
void loop_run_tasks(struct loop *loop);

/* Starts or restarts a timer. */
MUST_USE bool timer_start(struct event *timer, int64_t ms);

/* A persistent read event, already added; NULL on failure. */
MUST_USE struct event *loop_watch(struct loop *loop, int fd, event_callback_fn ready,
                                  void *context);

/* Frees an event, if there is one. */
void event_release(struct event *event);

/* Zeroed, it watches nothing. */
struct signal_watch {
    void (*take)(void *context, const struct signalfd_siginfo *info);
    void *context;
    struct event *event;
};

/* Blocks the signals, and has the loop deliver them. Call it before there are other threads. */
MUST_USE bool loop_watch_signals(struct loop *loop, struct signal_watch *watch, const int *numbers,
                                 size_t count, struct error *err);
void signal_watch_end(struct signal_watch *watch);
