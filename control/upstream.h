/* The operator's upstream proxy, from a flag or the environment. Both are wiped once read, since
 * /proc shows them. */
#pragma once

#include "policy/upstream.h"

/* Takes the argument of --upstream-proxy: a URL, or "none". */
MUST_USE bool upstream_take_flag(struct upstream_settings *settings, char *argument,
                                 struct error *err);

/* The file has one line, and may have a byte order mark. No message shows what it holds. */
MUST_USE bool upstream_read_password(struct upstream_proxy *proxy, const char *path,
                                     struct error *err);

/* Takes the usual variables, where no flag has named a proxy, and no_proxy. If there is a proxy
 * then, they leave the environment. So does any other that repeats a password, and `dropped`, if
 * set, is told its name. */
MUST_USE bool upstream_take_environment(struct upstream_settings *settings,
                                        void (*dropped)(const char *name), struct error *err);

/* Completes a proxy's name that has no dot by the system's search list, which weir's own resolver
 * never uses. It may block. */
void upstream_qualify(struct upstream_settings *settings);
