/* Rings fill, counters wrap, and most streams have no channel of their own. */
// test: ferrule-only these settings are Ferrule's own
// test: env FERRULE_RING_ENTRIES=8 FERRULE_FIRST_COUNT=4294967280 FERRULE_CHANNELS=4 FERRULE_COPY_CHANNELS=2
#include "random_programs.h"
