#include "CUDACachingAllocator.h"
