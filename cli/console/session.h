/* One `weir console`, from its first link until a signal ends it. */
#pragma once

#include "cli/client/socket.h"

MUST_USE bool console_serve(const struct api_socket *socket, bool json, struct error *err);
