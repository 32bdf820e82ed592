#include "policy/equal.h"

#include "base/json.h"
#include "policy/origin.h"

static bool same_form(json_t *(*form)(const struct policy *), const struct policy *a,
                      const struct policy *b)
{
    if (a == b || !a || !b)
        return a == b;

    AUTO_JSON json_t *first = form(a);
    AUTO_JSON json_t *second = form(b);

    return json_equal(first, second);
}

bool policy_equal(const struct policy *a, const struct policy *b)
{
    return same_form(policy_to_json_whole, a, b);
}

bool policy_identical(const struct policy *a, const struct policy *b)
{
    return same_form(policy_to_json_with_origin, a, b);
}
