/// `tn.call`. It is apart from `Ops.h` since no pass needs to know it.

#pragma once

#include "core/ir/Ops.h"

#define GET_OP_CLASSES
#include "core/ir/Call.h.inc"
