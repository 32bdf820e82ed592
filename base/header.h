/* One header of an HTTP message. Its name may be in any case. */
#pragma once

#include "base/span.h"

struct header {
    struct span name, value;
};
