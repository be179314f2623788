#include "random_programs.h"
