// The kernels of language.h after a device link, which leaves relocations for the driver.
// test: flags -rdc=true
#include "language.h"
