/// The runtime stops a call between the pieces of a kernel. Inside a piece, a loop that may be long
/// has cancellation points, where it reads the call's status.

#pragma once

#include "cpu/kernels/Task.h"

namespace tenon::cpu {

/// Ends the task if the call has been cancelled, has timed out or has failed.
void leaveIfStopped(Task &task);

/// Whether `extent` turns, each of which runs the `ops`, may take long.
bool mayTakeLong(Dim extent, ArrayRef<mlir::Operation *> ops, const Facts &facts);

/// Has `loop` go from 0 to `end`: at once unless it `isLong`. Otherwise it goes in parts, which
/// begin at a multiple of any number of lanes.
Vals withCancellationPoints(Task &task, bool isLong, Val end, ArrayRef<Val> carried,
                            function_ref<Vals(Val begin, Val end, ArrayRef<Val>)> loop);

} // namespace tenon::cpu
