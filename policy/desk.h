/*
 * Where a sandbox finds the desk, weir's own HTTP server for it. Its addresses lie in ranges that
 * no policy opens and no network uses. They are not link-local, so a guest sends to them along its
 * default route.
 */
#pragma once

#include "base/hostname.h"
#include "base/ip.h"

#define DESK_NAME "weir.internal"
#define DESK_URL "http://" DESK_NAME "/"
#define DESK_PORT 80

#define DESK_ADDRESS_COUNT 2
extern const struct ip DESK_ADDRESSES[DESK_ADDRESS_COUNT];

bool desk_has_name(const struct hostname *name);
bool desk_is_at(const struct endpoint *place);
