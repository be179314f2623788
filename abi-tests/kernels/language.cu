// The kernels of language.h as machine code from a whole-program build.
#include "language.h"
