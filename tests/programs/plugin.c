#include <sys/sdt.h>

void plugin_run(long count);

void plugin_run(long count)
{
    for (long i = 0; i < count; i++)
        STAP_PROBE1(plugin, inside, i);
}
