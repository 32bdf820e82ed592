/* The gateway's sockets in a message. Their names are part of the format; their order is not. */
#pragma once

#include "control/handover/link.h"
#include "engine/gateway.h"

void sockets_give(struct letter *letter, const struct gateway *gateway);

/* Call gateway_close() even if it fails. */
MUST_USE bool sockets_take(struct message *message, struct gateway *gateway, struct error *err);

/* Lets go of them all. Their numbers stay taken, so that a late use can harm nothing else. */
void sockets_blank(const struct gateway *gateway, int blank);
