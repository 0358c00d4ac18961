include "core/ir/Base.td"

//===--- Sources -------------------------------------------------------------------------------===//

def ConstantOp : Tenon_TensorOp<"constant", [Literal]> {
  let summary = "A small constant";
  let description = [{
    Booleans are written as `ui8`.

    ```mlir
    %half = tn.constant dense<0.5> : tensor<f32> -> f32[]
    ```
  }];
  let arguments = (ins ElementsAttr:$value);
  let assemblyFormat = "$value attr-dict `->` type($result)";
}

def WeightOp : Tenon_TensorOp<"weight", [Literal]> {
  let summary = "A large constant, by its position in the weight table";
  let description = [{
    ```mlir
    %w = tn.weight 3 -> f32[768, 768]
    ```
  }];
  let arguments = (ins Number:$position);
  let assemblyFormat = "$position attr-dict `->` type($result)";
}

def PrecomputeOp : Tenon_TensorOp<"precompute", [StoredConstant, IsolatedFromAbove]> {
  let summary = "A constant that is computed when the artifact is written";
  let description = [{
    Its region has only constants to start from. Packing a weight is such a computation.

    ```mlir
    %t = tn.precompute : f32[4, 8] {
      %w = tn.weight 0 -> f32[8, 4]
      %0 = tn.transpose %w {permutation = array<i64: 1, 0>} : f32[4, 8]
      tn.yield %0
    }
    ```
  }];
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = "attr-dict-with-keyword `:` type($result) $body";
}

def IotaOp : Tenon_TensorOp<"iota", [HasElements]> {
  let summary = "0, 1, 2 and so on, as a vector of i64";
  let description = [{
    ```mlir
    %positions = tn.iota : i64[seq]
    ```
  }];
  let arguments = (ins Symbols:$symbols);
}

def FromDimsOp : Tenon_TensorOp<"from_dims", [HasElements]> {
  let summary = "A tensor whose elements are dims";
  let description = [{
    The result has a constant shape, and is i64, i32 or bool. Each dim fits that type.

    ```mlir
    %shape = tn.from_dims {values = #tn.dims<[batch, past + seq]>} : i64[2]
    ```
  }];
  let arguments = (ins Symbols:$symbols, Dims:$values);
}

//===--- Views ---------------------------------------------------------------------------------===//

def ReshapeOp : Tenon_TensorOp<"reshape", [Aliases, HasElements]> {
  let summary = "The same elements in row-major order, under another shape";
  let description = [{
    ```mlir
    %rows = tn.reshape %x : f32[batch*seq, 768]
    ```
  }];
  let arguments = (ins Tensor:$input, Symbols:$symbols);
}

def RefineOp : Tenon_TensorOp<"refine", [Aliases, HasElements]> {
  let summary = "The same tensor, with dims that are known to be equal to its own";
  let description = [{
    ```mlir
    %mask2 = tn.refine %mask : i64[batch, past + seq]
    ```
  }];
  let arguments = (ins Tensor:$input, Symbols:$symbols);
}

def TransposeOp : Tenon_TensorOp<"transpose", [Rearranges, HasElements]> {
  let summary = "Reorders axes";
  let description = [{
    Axis `i` of the result is axis `permutation[i]` of the input.

    ```mlir
    %t = tn.transpose %x {permutation = array<i64: 1, 0>} : f32[4, n]
    ```
  }];
  let arguments = (ins Tensor:$input, Symbols:$symbols, DenseI64ArrayAttr:$permutation);
}

def BroadcastOp : Tenon_TensorOp<"broadcast", [View, HasElements]> {
  let summary = "Repeats along axes of size 1, and along new leading axes";
  let description = [{
    The last axes are aligned. Each dim of the input is the result's or 1, which may be known only
    at run time.

    ```mlir
    %biases = tn.broadcast %bias : f32[batch, 768]
    ```
  }];
  let arguments = (ins Tensor:$input, Symbols:$symbols);
}

def SliceOp : Tenon_TensorOp<"slice", [View, HasElements]> {
  let summary = "Evenly spaced elements";
  let description = [{
    `result[i] = input[starts + i * steps]`, which lies inside the input.

    ```mlir
    %reversed = tn.slice %x {starts = #tn.dims<[n - 1]>, steps = #tn.dims<[-1]>} : f32[n]
    ```
  }];
  let arguments = (ins Tensor:$input, Symbols:$symbols, Dims:$starts, Dims:$steps);
}

def PadOp : Tenon_TensorOp<"pad", [MovesData, HasElements]> {
  let summary = "Surrounds with a scalar, or crops";
  let description = [{
    `result[i] = input[i - low]` where that lies inside the input, and `value` elsewhere.

    ```mlir
    %wider = tn.pad %x, %zero {low = #tn.dims<[1]>} : f32[n + 2]
    ```
  }];
  let arguments = (ins Tensor:$input, Tensor:$value, Symbols:$symbols, Dims:$low);
}

def ConcatOp : Tenon_TensorOp<"concat", [MovesData, HasElements]> {
  let summary = "Joins tensors along an axis";
  let description = [{
    ```mlir
    %keys = tn.concat %old, %new {axis = 0} : f32[past + seq, 64]
    ```
  }];
  let arguments = (ins TensorsThenSymbols:$arguments, Number:$axis);
  let extraClassDeclaration = [{
    mlir::ValueRange getParts() { return tensorsIn(getArguments()); }
  }];
}

//===--- Pointwise, indexed and reducing -------------------------------------------------------===//

def MapOp : Tenon_TensorOp<"map", [HasElements]> {
  let summary = "Applies a scalar function to tensors of one shape";
  let description = [{
    `Functions.def` lists the functions, conversion and selection among them.

    ```mlir
    %sum = tn.map "add" %a, %b : f32[n]
    ```
  }];
  let arguments = (ins Variadic<Tensor>:$inputs, Function:$function);
  let extraClassDeclaration = [{
    /// Builds the same function of other operands.
    Tensor buildOn(ArrayRef<Tensor> operands);
  }];
  let assemblyFormat = "$function operands attr-dict `:` functional-type(operands, results)";
}

def GatherOp : Tenon_TensorOp<"gather", [HasElements]> {
  let summary = "Picks slices by index";
  let description = [{
    The axes of `indices`, which are i64, replace `axis`. A negative index counts from the end. One
    out of range is a run-time error, if an element of the result that depends on it is used.

    ```mlir
    %vectors = tn.gather %table, %ids {axis = 0} : f32[batch, seq, 768]
    ```
  }];
  let arguments = (ins Tensor:$input, Tensor:$indices, Symbols:$symbols, Number:$axis);
}

def ReduceOp : Tenon_TensorOp<"reduce", [HasElements]> {
  let summary = "Combines axes by add, mul, min or max";
  let description = [{
    The axes stay, with size 1. The order is free. f16 and bf16 accumulate in f32.

    ```mlir
    %sums = tn.reduce "add" %x {axes = array<i64: 1>} : f32[batch, 1]
    ```
  }];
  let arguments = (ins Tensor:$input, Symbols:$symbols, Function:$function,
                       DenseI64ArrayAttr:$axes);
  let assemblyFormat = "$function operands attr-dict `:` functional-type(operands, results)";
}

def ArgsortOp : Tenon_TensorOp<"argsort", [Kernel]> {
  let summary = "The positions of the smallest keys along the last axis";
  let description = [{
    Keys and positions are i64. The sort is stable. The result's last dim says how many are kept.

    ```mlir
    %best = tn.argsort %keys : i64[batch, 5]
    ```
  }];
  let arguments = (ins Tensor:$keys, Symbols:$symbols);
}

//===--- Quantisation --------------------------------------------------------------------------===//

def QuantizeOp : Tenon_TensorOp<"quantize"> {
  let summary = "From f32 to codes: `round(input / scale) + zero`, saturated";
  let description = [{
    The codes are u8 or i8, as `zero` is, and saturate to the range of `bits`. Ties go to the even
    integer, and a NaN gives 0. The rest is as for `tn.dequantize`.

    ```mlir
    %codes = tn.quantize %x, %scale, %zero : u8[batch, 64]
    ```
  }];
  let arguments = (ins Tensor:$input, Tensor:$scale, Tensor:$zero,
                       OptionalAttr<DenseI64ArrayAttr>:$blocks, OptionalAttr<Number>:$bits);
  let extraClassDeclaration = [{
    Quantization getQuantization();
    /// Builds the same from pointwise ops.
    Tensor expand();
  }];
}

def DequantizeOp : Tenon_TensorOp<"dequantize", [HasElements]> {
  let summary = "From codes to f32: `(codes - zero) * scale`";
  let description = [{
    Each code is the low `bits` of a u8, or of an i8 if it is signed; by default all 8. `scale` is
    f32. `zero` has the dtype of the codes, or is i32 or f32.

    `blocks` says how many neighbours along each axis share a scale and a zero point, by default 1.
    The last block may be short. Each dim of `scale` and `zero` is the number of blocks, or 1 where
    the whole axis shares them. So these are 4-bit weights in groups of 32 rows:

    ```mlir
    // %codes is u8[64, 10], %scales f32[2, 10] and %zero u8[1, 1].
    %weights = tn.dequantize %codes, %scales, %zero {blocks = array<i64: 32, 1>, bits = 4}
        : f32[64, 10]
    ```

    Without a scale, the result is `codes - zero` as i32. A `tn.matmul` of two such is an int8 GEMM.
  }];
  let arguments = (ins Tensor:$codes, Optional<Tensor>:$scale, Tensor:$zero,
                       OptionalAttr<DenseI64ArrayAttr>:$blocks, OptionalAttr<Number>:$bits);
  let extraClassDeclaration = [{
    Quantization getQuantization();
    /// Builds the same from pointwise ops.
    Tensor expand();
  }];
}

//===--- Heavy ---------------------------------------------------------------------------------===//

def MatmulOp : Tenon_TensorOp<"matmul", [Contraction, HasElements]> {
  let summary = "Matrix products";
  let description = [{
    `[..., m, k] x [..., k, n]`. The right operand has the batch axes of the left, or none. f16 and
    bf16 accumulate in f32.

    ```mlir
    %y = tn.matmul %x, %w : f32[batch, seq, 3072]
    ```
  }];
  let arguments = (ins Tensor:$left, Tensor:$right, Symbols:$symbols);
}

def ConvolutionOp : Tenon_TensorOp<"convolution", [Contraction, HasElements]> {
  let summary = "A convolution with its channels last";
  let description = [{
    The input is `[batch, spatial..., channels]`, and the weights are
    `[window..., channels / groups, filters]`. At the output position `p`, the tap `t` reads the
    input at `p * strides + t * dilations - low`, or 0 outside it. Filters are ordered by group.
    f16 and bf16 accumulate in f32.

    ```mlir
    %y = tn.convolution %x, %w {strides = array<i64: 1>, dilations = array<i64: 1>,
                                low = #tn.dims<[1]>, groups = 1} : f32[batch, length, 64]
    ```
  }];
  let arguments = (ins Tensor:$input, Tensor:$weights, Symbols:$symbols, DenseI64ArrayAttr:$strides,
                       DenseI64ArrayAttr:$dilations, Dims:$low, Number:$groups);
  let extraClassDeclaration = [{
    /// Builds the scalar of `input` that `tap` reads for the output at `position`.
    Tensor buildInput(Tensor input, Index position, Index tap, Dim channel, double padding = 0);
  }];
}

//===--- Control -------------------------------------------------------------------------------===//

def BindOp : Tenon_Op<"bind", [Pure]> {
  let summary = "Defines a symbol as the value of an i64 scalar";
  let description = [{
    ```mlir
    %n = tn.bind %count : !tn.symbol<n>
    ```
  }];
  let arguments = (ins Tensor:$input);
  let results = (outs Token:$result);
}

def RequireOp : Tenon_Op<"require"> {
  let summary = "Stops the run unless a condition holds";
  let description = [{
    The message is `text` with the `values` between its strings.

    ```mlir
    tn.require {condition = #tn.condition<le(seq, 512)>, text = ["", " tokens are too many"],
                values = #tn.dims<[seq]>}
    ```
  }];
  let arguments = (ins Symbols:$symbols, Condition:$condition, StrArrayAttr:$text, Dims:$values);
  let extraClassDeclaration = [{
    Message getMessage();
    /// Whether it is at the top of its function and depends on the inputs' shapes alone.
    bool isOnInputs();
  }];
}

def YieldOp : Tenon_Op<"yield", [Pure, Terminator]> {
  let summary = "Gives the values of a region";
  let arguments = (ins Variadic<Tensor>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
  let hasVerifier = 0;
}

def IfOp : Tenon_Op<"if", [ControlFlow, RecursiveMemoryEffects]> {
  let summary = "Runs one of two regions";
  let description = [{
    The results are tensors, and then symbols. Each symbol stands alone on an axis of a result, and
    is the size that the region yields there. In a scalar body, `tn.if` guards loads.

    ```mlir
    %y, %k = tn.if %test : (f32[k], !tn.symbol<k>) { tn.yield %a }, { tn.yield %b }
    ```
  }];
  let arguments = (ins Tensor:$condition, Symbols:$symbols);
  let results = (outs TensorsThenSymbols:$values);
  let regions = (region SizedRegion<1>:$then, SizedRegion<1>:$otherwise);
  let assemblyFormat = regionFormat;
}

def WhileOp : Tenon_Op<"while", [ControlFlow, RecursiveMemoryEffects]> {
  let summary = "Repeats a region while the first of its values, a boolean scalar, is true";
  let description = [{
    The block's arguments and the results are the carried tensors, and then symbols for the dims
    that change. Each symbol stands alone on an axis of one of those tensors.

    ```mlir
    %done, %all, %m = tn.while %true, %empty : (bool[], f32[m], !tn.symbol<m>) {
    ^bb0(%go: bool[], %some: f32[k], %k: !tn.symbol<k>):
      %more = tn.concat %some, %x {axis = 0} : f32[k + 4]
      tn.yield %again, %more
    }
    ```
  }];
  let arguments = (ins TensorsThenSymbols:$arguments);
  let results = (outs TensorsThenSymbols:$values);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = regionFormat;
  let extraClassDeclaration = [{
    mlir::ValueRange getInitial() { return tensorsIn(getArguments()); }
  }];
}

//===--- Scalar bodies -------------------------------------------------------------------------===//

def GenerateOp : Tenon_TensorOp<"generate", [ScalarBody, HasElements, KernelOfFamily]> {
  let summary = "A tensor of which each element is a function of its index";
  let description = [{
    The block's arguments define one symbol for each axis. The body is scalar: it holds constants,
    `from_dims`, `map`, `load`, `bind`, `require`, `if`, `fold` and `dot`, all on rank 0.

    ```mlir
    %diagonal = tn.generate : f32[n] {
    ^bb0(%i: !tn.symbol<i>):
      %0 = tn.load %x, %i {index = #tn.dims<[i, i]>} : f32[]
      tn.yield %0
    }
    ```
  }];
  let arguments = (ins Symbols:$symbols);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = regionFormat;
}

def UpdateOp : Tenon_TensorOp<"update", [ScalarBody, DeclareOpInterfaceMethods<Kernel, ["writesInPlace"]>]> {
  let summary = "A tensor after a sequence of writes";
  let description = [{
    Runs its scalar body for each index of `steps`, in row-major order. The block's arguments are
    the tensor with the writes so far, and a symbol for each axis of `steps`. Steps that differ
    along an `independent` axis touch different elements.

    ```mlir
    %y = tn.update %x attributes {steps = #tn.dims<[n]>, independent = array<i64: 0>} : f32[n, n] {
    ^bb0(%current: f32[n, n], %i: !tn.symbol<i>):
      tn.write %one, %i {index = #tn.dims<[i, i]>}
    }
    ```
  }];
  let arguments = (ins Tensor:$target, Symbols:$symbols, Dims:$steps,
                       DenseI64ArrayAttr:$independent);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = regionFormat;
}

def WriteOp : Tenon_Op<"write", [Pure, Terminator, HasParent<"UpdateOp">]> {
  let summary = "Ends a step of `tn.update` by writing a scalar at an index inside the target";
  let arguments = (ins Tensor:$value, Symbols:$symbols, Dims:$index);
}

def LoadOp : Tenon_TensorOp<"load"> {
  let summary = "The element at an index, which lies inside the tensor";
  let description = [{
    ```mlir
    %0 = tn.load %x, %i {index = #tn.dims<[i / 4, i % 4]>} : f32[]
    ```
  }];
  let arguments = (ins Tensor:$input, Symbols:$symbols, Dims:$index);
  let extraClassDeclaration = [{
    /// The element's position in row-major order.
    Dim getAddress();
  }];
}

def FoldOp : Tenon_Op<"fold", [Pure]> {
  let summary = "A counted loop over scalars, in a scalar body";
  let description = [{
    `extents` holds the one count. The block's arguments are the carried scalars and the index. A
    body that yields `add(carried, term)`, or mul, min or max, may be regrouped.

    ```mlir
    %sum = tn.fold %zero attributes {extents = #tn.dims<[n]>} : f32[] {
    ^bb0(%partial: f32[], %k: !tn.symbol<k>):
      %0 = tn.load %x, %k {index = #tn.dims<[k]>} : f32[]
      %1 = tn.map "add" %partial, %0 : f32[]
      tn.yield %1
    }
    ```
  }];
  let arguments = (ins TensorsThenSymbols:$arguments, Dims:$extents);
  let results = (outs Variadic<Tensor>:$values);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = regionFormat;
  let extraClassDeclaration = [{
    mlir::ValueRange getInitial() { return tensorsIn(getArguments()); }
  }];
}

def DotOp : Tenon_TensorOp<"dot"> {
  let summary = "A sum of products of scalars, in a scalar body";
  let description = [{
    A back end lowers `tn.matmul` and `tn.convolution` to a `tn.generate` around one `tn.dot`, so
    that the ops after them fuse like any others. The block's arguments index `extents`. It yields
    the left factor, and then the right one as it is stored. Each is a `tn.load`. The left one may
    be under a `tn.if` that gives a constant for padding.

    Three keywords say what the kernel does:

    - The algorithm. `gemm` is a matrix product. `winograd2` and `winograd4` compute a 3 x 3
      convolution in tiles of that side. In `depthwise`, both factors move with the result's last
      index.
    - The layout of the right operand. `strided` is any view of a tensor. `packed` is
      `[batch..., panel, depth, 16]`: panels of 16 columns. Bytes that are multiplied as integers
      have one more axis, for four steps of depth.
    - The arithmetic: the types of the left factor, the right factor and the sum. `i16i16i32` takes
      and gives f32, and allows the kernel to round both factors to scaled integers.

    In a `gemm` of floats, the right factor may be f16 or bf16, or quantised. A quantised one yields
    its code, its scale, and its zero point if it has one. The factor is then
    `(code - zero) * scale`. Only a packed one has zero points, and the `group_size` of its scales.

    With `bits` of 4, 5 or 6, the codes of every fourth step of depth fill a row of bytes, each from
    its lowest bit up. The byte where a code starts stands for the code. With 5 or 6 bits, the byte
    where it ends is yielded last. If that is another byte, it has the code's low bits.

    `range` gives bounds on a right factor of bytes. Some kernels are exact only for small ones. In
    `depthwise u8i8i32`, the right factor may be i16: a byte less its zero point.

    ```mlir
    %sum = tn.dot gemm packed f32f32f32 attributes {extents = #tn.dims<[64]>} : f32[] {
    ^bb0(%k: !tn.symbol<k>):
      %a = tn.load %x, %i, %k {index = #tn.dims<[i, k]>} : f32[]
      %b = tn.load %panels, %j, %k {index = #tn.dims<[j / 16, k, j % 16]>} : f32[]
      tn.yield %a, %b
    }
    ```
  }];
  let arguments = (ins Symbols:$symbols, Dims:$extents, Algorithm:$algorithm, OperandLayout:$layout,
                       Arithmetic:$arithmetic, OptionalAttr<Number>:$group_size,
                       OptionalAttr<Number>:$bits, OptionalAttr<DenseI64ArrayAttr>:$range);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = !strconcat("$algorithm $layout $arithmetic ", regionFormat);
  let extraClassDeclaration = [{
    DotSpec getSpec();
    GuardedLoad getLeft();
    /// The loads of the right factor or its code, and those that may be null.
    LoadOp getRight();
    LoadOp getScale();
    LoadOp getZero();
    LoadOp getLastByte();
    /// Whether the kernel can read `replacement` in place of `load`, which reads a view of it.
    bool accepts(LoadOp load, LoadOp replacement);
    /// Whether `load` takes neighbouring elements along the axis that the kernel vectorises.
    bool isContiguous(LoadOp load);
  }];
}

def GroupOp : Tenon_TensorOp<"group", [KernelOfFamily]> {
  let summary = "The value of its region, whose kernels a back end runs as one";
  let description = [{
    Each row of a `tn.generate` in the region reads only the same row of those before it, so a few
    rows at a time can go all the way. Attention is such a group.

    ```mlir
    %shares = tn.group : f32[m, n] {
      %powers = tn.generate : f32[m, n] { ... }
      %0 = tn.generate : f32[m, n] { ... }
      tn.yield %0
    }
    ```
  }];
  let arguments = (ins Symbols:$symbols);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = regionFormat;
}

def AssembleOp : Tenon_TensorOp<"assemble", [Kernel]> {
  let summary = "The value of its region: a concatenation whose parts are written in place";
  let description = [{
    The region holds a `tn.generate` for each part, and then their `tn.concat`.

    ```mlir
    %both = tn.assemble : f32[n, 96] {
      %a = tn.generate : f32[n, 64] { ... }
      %b = tn.generate : f32[n, 32] { ... }
      %0 = tn.concat %a, %b {axis = 1} : f32[n, 96]
      tn.yield %0
    }
    ```
  }];
  let arguments = (ins Symbols:$symbols);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = regionFormat;
}
