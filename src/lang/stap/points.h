/* Follows probe points through wildcards and aliases to their sites. */
#pragma once

#include "lang/stap/library.h"

/* One step of the way from a probe to a site. */
struct link {
    const struct link *outer;
    struct file *file;
    const struct node *condition;     /* or NULL */
    const struct probe_syntax *alias; /* or NULL */
};

struct found_site {
    struct site *site;
    const struct link *innermost; /* NULL if there are no aliases or conditions */
};

typedef VEC(struct found_site) found_site_list;

/* Reports each point that is not optional and has no site. */
found_site_list find_sites(struct stap_script *script, const struct resolver *resolver,
                           const struct probe_syntax *probe);
