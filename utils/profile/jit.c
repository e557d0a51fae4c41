#include "utils/profile/jit.h"
