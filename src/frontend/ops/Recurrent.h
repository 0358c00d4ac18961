/// Recurrent layers in one direction. Gates are in ONNX's order.

#pragma once

#include "core/Tensor.h"

#include <functional>

namespace tenon {

using TensorFunction = std::function<Tensor(Tensor)>;

/// Takes one step's input, already multiplied by its weights, and the state, whose first tensor is
/// the output. Gives the next state.
using Cell = std::function<Tensors(Tensor input, ArrayRef<Tensor> state)>;

/// `recur` multiplies the hidden state by its weights.
Cell plainCell(TensorFunction recur, TensorFunction activation);

struct LstmCell {
  TensorFunction recur;
  TensorFunction gate;
  TensorFunction candidate;
  TensorFunction output;
  /// The weights of the cell state in the input, output and forget gates. They may be absent.
  Tensor peepholes;
  /// Whether the forget gate is one minus the input gate.
  bool couplesGates = false;

  Tensors operator()(Tensor input, ArrayRef<Tensor> state) const;
};

struct GruCell {
  /// `[hidden, 3 * hidden]` and `[3 * hidden]`.
  Tensor weights;
  Tensor bias;
  TensorFunction gate;
  TensorFunction candidate;
  /// Whether the reset gate applies after the product, rather than before it.
  bool resetsAfter = false;

  Tensors operator()(Tensor input, ArrayRef<Tensor> state) const;
};

/// Runs over `inputs`, which is `[steps, batch, features]`. Gives the outputs of all steps, and
/// then the last state. A row stops at its entry of `lengths`, if given, and gives zeros after it.
Tensors runCell(const Cell &cell, Tensor inputs, ArrayRef<Tensor> state, Tensor lengths,
                bool backwards);

} // namespace tenon
