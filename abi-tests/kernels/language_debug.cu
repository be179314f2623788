// The kernels of language.h as a debug build, which calls everything and keeps values on the stack.
// test: flags -G
#include "language.h"
