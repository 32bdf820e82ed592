/* systemd's protocol for a service's state. */
#pragma once

/* Sends a line such as "READY=1", if a service manager listens. */
void notify_manager(const char *line);
