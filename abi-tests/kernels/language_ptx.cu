// The kernels of language.h as PTX that the driver compiles, started with nothing but LD_PRELOAD.
// test: plain-nvcc
// test: preload-only
#include "language.h"
