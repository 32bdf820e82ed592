#include "policy/desk.h"

const struct ip DESK_ADDRESSES[DESK_ADDRESS_COUNT] = {
    {IP_V4, {192, 0, 0, 80}},
    {IP_V6, {0x01, 0x00, [15] = 0x80}},
};

bool desk_has_name(const struct hostname *name)
{
    return span_is(hostname_span(name), DESK_NAME);
}

bool desk_is_at(const struct endpoint *place)
{
    return place->port == DESK_PORT &&
           ip_equal(&place->ip, &DESK_ADDRESSES[place->ip.family == IP_V6]);
}
