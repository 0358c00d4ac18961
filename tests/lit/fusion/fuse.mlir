// RUN: tenon-opt %s --lower-contractions --fuse | FileCheck %s --implicit-check-not=tn.generate

!x = !tn.tensor<[m, n], f32>
!column = !tn.tensor<[m, 1], f32>
!row = !tn.tensor<[n], f32>

// CHECK-LABEL: func @views_become_indices
// CHECK: tn.generate
// CHECK-NEXT: ^bb0(%{{.*}}: !tn.symbol<[[J:.*]]>, %{{.*}}: !tn.symbol<[[I:.*]]>)
// CHECK-NEXT: tn.load %arg0{{.*}}[m - [[I]] - 1, [[J]]]
// CHECK-NEXT: tn.map "exp"
func.func @views_become_indices(%x: !x) -> !tn.tensor<[n, m], f32> {
  %reversed = tn.slice %x {starts = #tn.dims<[m - 1, 0]>, steps = #tn.dims<[-1, 1]>} : (!x) -> !x
  %exp = tn.map "exp" %reversed : (!x) -> !x
  %y = tn.transpose %exp {permutation = array<i64: 1, 0>} : (!x) -> !tn.tensor<[n, m], f32>
  return %y : !tn.tensor<[n, m], f32>
}

// CHECK-LABEL: func @softmax_is_one_kernel
// CHECK: tn.generate
// CHECK-COUNT-2: tn.fold
// CHECK-NOT: tn.fold
func.func @softmax_is_one_kernel(%x: !x) -> !x {
  %top = tn.reduce "max" %x {axes = array<i64: 1>} : (!x) -> !column
  %tops = tn.broadcast %top : (!column) -> !x
  %shifted = tn.map "sub" %x, %tops : (!x, !x) -> !x
  %exp = tn.map "exp" %shifted : (!x) -> !x
  %sum = tn.reduce "add" %exp {axes = array<i64: 1>} : (!x) -> !column
  %sums = tn.broadcast %sum : (!column) -> !x
  %y = tn.map "div" %exp, %sums : (!x, !x) -> !x
  return %y : !x
}

// CHECK-LABEL: func @what_every_row_would_repeat_is_stored
// CHECK: %[[STORED:.*]] = tn.generate : () -> !tn.tensor<[n], f32>
// CHECK: tn.generate
// CHECK: tn.load %[[STORED]]
func.func @what_every_row_would_repeat_is_stored(%x: !x, %angle: !row) -> !x {
  %sine = tn.map "sin" %angle : (!row) -> !row
  %sines = tn.broadcast %sine : (!row) -> !x
  %y = tn.map "mul" %x, %sines : (!x, !x) -> !x
  return %y : !x
}

// The mean needs whole rows, so the epilogue ends before it.
// CHECK-LABEL: func @an_epilogue_ends_at_a_reduction
// CHECK: %[[PRODUCT:.*]] = tn.generate
// CHECK: tn.dot
// CHECK: tn.map "add"
// CHECK-NEXT: tn.map "tanh"
// CHECK: tn.generate
// CHECK: tn.fold
// CHECK: tn.map "sub"
func.func @an_epilogue_ends_at_a_reduction(%x: !x, %w: !tn.tensor<[n, n], f32>, %bias: !row) -> !x {
  %product = tn.matmul %x, %w : (!x, !tn.tensor<[n, n], f32>) -> !x
  %biases = tn.broadcast %bias : (!row) -> !x
  %biased = tn.map "add" %product, %biases : (!x, !x) -> !x
  %active = tn.map "tanh" %biased : (!x) -> !x
  %sum = tn.reduce "add" %active {axes = array<i64: 1>} : (!x) -> !column
  %sums = tn.broadcast %sum : (!column) -> !x
  %y = tn.map "sub" %active, %sums : (!x, !x) -> !x
  return %y : !x
}

// CHECK-LABEL: func @a_left_operand_is_copied_where_its_rows_are_no_runs
// CHECK: %[[COPY:.*]] = tn.generate
// CHECK: tn.generate
// CHECK: tn.dot
// CHECK: tn.load %[[COPY]]
func.func @a_left_operand_is_copied_where_its_rows_are_no_runs(%x: !tn.tensor<[n, m], f32>, %w: !tn.tensor<[n, n], f32>) -> !x {
  %left = tn.transpose %x {permutation = array<i64: 1, 0>} : (!tn.tensor<[n, m], f32>) -> !x
  %y = tn.matmul %left, %w : (!x, !tn.tensor<[n, n], f32>) -> !x
  return %y : !x
}
