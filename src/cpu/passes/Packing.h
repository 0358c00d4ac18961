/// The forms in which a contraction's kernel reads its operands, built from ordinary ops.

#pragma once

#include "core/ir/Ops.h"

namespace tenon::cpu {

Dims joined(ArrayRef<Dim> front, ArrayRef<Dim> back);

/// How many elements of `dtype` a kernel takes at once: one float, or four bytes.
int64_t elementsInWord(DType dtype);

/// `[batch..., depth, columns]` as `[batch..., panel, word, panelWidth, element]`, filled up with
/// zeros. Floats lack the last axis.
Tensor pack(Tensor matrices);
Tensor loadPacked(Tensor panels, Index batch, Dim depth, Dim column);

/// `input` with the padding of `op` written out as `value`, and with `moreChannels` of that.
Tensor padInput(ConvolutionOp op, Tensor input, Tensor value, Dim moreChannels);

} // namespace tenon::cpu
