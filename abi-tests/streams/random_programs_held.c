/* No stream has a channel of its own, so all order is kept on the host. */
// test: ferrule-only these settings are Ferrule's own
// test: env FERRULE_CHANNELS=2 FERRULE_COPY_CHANNELS=1
#include "random_programs.h"
