#include "utils/profile/vmlinux.h"
