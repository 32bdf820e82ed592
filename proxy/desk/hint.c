#include "proxy/desk/hint.h"

#include "policy/desk.h"
#include "sandbox/registry.h"

void desk_write_hint(const struct sandbox *sandbox, struct writer *out)
{
    if (!registry_config(sandbox->registry)->ruleset.no_desk)
        writer_str(out, "Retrying will not help. To see what is allowed, or to ask for more: "
                        "curl " DESK_URL "\n");
}
