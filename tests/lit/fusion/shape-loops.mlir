// RUN: tenon-opt %s --fuse --shape-loops | FileCheck %s

!x = !tn.tensor<[m, 1, n, 3], f32>

// CHECK-LABEL: func @a_pointwise_kernel_is_one_loop
// CHECK-NEXT: tn.generate : () -> !tn.tensor<[3*m*n], f32>
func.func @a_pointwise_kernel_is_one_loop(%x: !x) -> !x {
  %y = tn.map "exp" %x : (!x) -> !x
  return %y : !x
}

!flat = !tn.tensor<[m*n], f32>

// CHECK-LABEL: func @an_axis_splits_where_an_address_divides_it
// CHECK-NEXT: tn.generate : () -> !tn.tensor<[n, m], f32>
// CHECK-NEXT: ^bb0(%{{.*}}: !tn.symbol<[[J:.*]]>, %{{.*}}: !tn.symbol<[[I:.*]]>)
// CHECK-NEXT: tn.load %arg0{{.*}}<{{\[}}[[I]], [[J]]]>
func.func @an_axis_splits_where_an_address_divides_it(%x: !tn.tensor<[m, n], f32>) -> !flat {
  %transposed = tn.transpose %x {permutation = array<i64: 1, 0>} : (!tn.tensor<[m, n], f32>) -> !tn.tensor<[n, m], f32>
  %flat = tn.reshape %transposed : (!tn.tensor<[n, m], f32>) -> !flat
  %y = tn.map "exp" %flat : (!flat) -> !flat
  return %y : !flat
}
