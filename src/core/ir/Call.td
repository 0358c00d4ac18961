include "core/ir/Base.td"

//===--- Custom code ---------------------------------------------------------------------------===//

def CallOp : Tenon_TensorOp<"call", [Kernel]> {
  let summary = "What a C function writes, given the operands";
  let description = [{
    The function's outputs lie in the one result. Output `i` has the dtype numbered `dtypes[i]`,
    starts at the element `starts[i]`, and has the next `ranks[i]` of `dims` as its shape. Only
    compiled code can run this op.

    ```mlir
    %y = tn.call %x {callee = "row_sums", dtypes = array<i64: 1>, starts = #tn.dims<[0]>,
                     ranks = array<i64: 1>, dims = #tn.dims<[n]>} : f32[n]
    ```
  }];
  let arguments = (ins TensorsThenSymbols:$arguments, StrAttr:$callee, DenseI64ArrayAttr:$dtypes,
                       Dims:$starts, DenseI64ArrayAttr:$ranks, Dims:$dims);
}

def KeptOp : Tenon_Op<"kept", [Pure]> {
  let summary = "A source op that an export leaves whole";
  let description = [{
    `op` is its name, and `settings` has its attributes. `roles` says which of its inputs each
    operand is. `definition` is a function of the operands that computes the results, unless Tenon
    does not know the op. A symbol among the results stands alone on an axis of one of them.

    ```mlir
    %y = tn.kept %x {op = "aten.gelu", settings = {approximate = "tanh"}, roles = ["self"],
                     definition = @gelu} : f32[n]
    ```
  }];
  let arguments = (ins TensorsThenSymbols:$arguments, StrAttr:$op, DictionaryAttr:$settings,
                       StrArrayAttr:$roles, OptionalAttr<FlatSymbolRefAttr>:$definition);
  let results = (outs TensorsThenSymbols:$values);
}
