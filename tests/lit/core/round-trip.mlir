// RUN: tenon-opt %s | tenon-opt | FileCheck %s
// RUN: tenon-opt %s --mlir-print-op-generic | tenon-opt | FileCheck %s

// CHECK-LABEL: @dims_are_normalised
// CHECK: tn.from_dims {values = #tn.dims<[past + seq, (seq + 3) / 4, min(past, seq, 8), 2*"odd name"]>}
func.func @dims_are_normalised(%x: !tn.tensor<[seq, past, "odd name"], f32>) -> !tn.tensor<[4], i64> {
  %0 = tn.from_dims {values = #tn.dims<[seq + past, ((seq + 1) / 2 + 1) / 2, min(8, min(seq, past)),
                                        "odd name" + "odd name"]>} : () -> !tn.tensor<[4], i64>
  return %0 : !tn.tensor<[4], i64>
}

// CHECK-LABEL: @sources
// CHECK: tn.constant dense<[0, 1]> : tensor<2xui8> -> !tn.tensor<[2], bool>
// CHECK: tn.precompute : !tn.tensor<[4, 8], f32> {
// CHECK:   tn.weight 3 -> !tn.tensor<[8, 4], f32>
// CHECK:   tn.transpose %{{.*}} {permutation = array<i64: 1, 0>}
func.func @sources() -> (!tn.tensor<[2], bool>, !tn.tensor<[4, 8], f32>) {
  %flags = tn.constant dense<[0, 1]> : tensor<2xui8> -> !tn.tensor<[2], bool>
  %packed = tn.precompute : !tn.tensor<[4, 8], f32> {
    %w = tn.weight 3 -> !tn.tensor<[8, 4], f32>
    %t = tn.transpose %w {permutation = array<i64: 1, 0>} : (!tn.tensor<[8, 4], f32>) -> !tn.tensor<[4, 8], f32>
    tn.yield %t : !tn.tensor<[4, 8], f32>
  }
  return %flags, %packed : !tn.tensor<[2], bool>, !tn.tensor<[4, 8], f32>
}

// CHECK-LABEL: @bound_symbol
// CHECK: %[[K:.*]] = tn.bind %arg0 : (!tn.tensor<[], i64>) -> !tn.symbol<k>
// CHECK: tn.require %[[K]] {condition = #tn.condition<le(0, k)>, text = ["", " is negative"], values = #tn.dims<[k]>}
// CHECK: tn.iota %[[K]] : (!tn.symbol<k>) -> !tn.tensor<[k], i64>
// CHECK: tn.reduce "add" %{{.*}} {axes = array<i64: 0>}
func.func @bound_symbol(%count: !tn.tensor<[], i64>) -> !tn.tensor<[1], i64> {
  %k = tn.bind %count : (!tn.tensor<[], i64>) -> !tn.symbol<k>
  tn.require %k {condition = #tn.condition<le(0, k)>, text = ["", " is negative"], values = #tn.dims<[k]>} : (!tn.symbol<k>) -> ()
  %all = tn.iota %k : (!tn.symbol<k>) -> !tn.tensor<[k], i64>
  %sum = tn.reduce "add" %all {axes = array<i64: 0>} : (!tn.tensor<[k], i64>) -> !tn.tensor<[1], i64>
  return %sum : !tn.tensor<[1], i64>
}

// CHECK-LABEL: @control
// CHECK: tn.if %arg0 : (!tn.tensor<[], bool>) -> (!tn.tensor<[k], f32>, !tn.symbol<k>) {
// CHECK: }, {
// CHECK: tn.while %arg0, %{{.*}} -> (!tn.tensor<[], bool>, !tn.tensor<[last], f32>, !tn.symbol<last>) {
// CHECK:   tn.concat %{{.*}} {axis = 0 : i64} {{.*}} -> !tn.tensor<[m + now], f32>
func.func @control(%go: !tn.tensor<[], bool>, %a: !tn.tensor<[m], f32>, %b: !tn.tensor<[n], f32>) -> !tn.tensor<[last], f32> {
  %one, %k = tn.if %go : (!tn.tensor<[], bool>) -> (!tn.tensor<[k], f32>, !tn.symbol<k>) {
    tn.yield %a : !tn.tensor<[m], f32>
  }, {
    tn.yield %b : !tn.tensor<[n], f32>
  }
  %done, %all, %last = tn.while %go, %one : (!tn.tensor<[], bool>, !tn.tensor<[k], f32>)
      -> (!tn.tensor<[], bool>, !tn.tensor<[last], f32>, !tn.symbol<last>) {
  ^bb0(%again: !tn.tensor<[], bool>, %some: !tn.tensor<[now], f32>, %now: !tn.symbol<now>):
    %more = tn.concat %some, %a {axis = 0} : (!tn.tensor<[now], f32>, !tn.tensor<[m], f32>) -> !tn.tensor<[now + m], f32>
    %stop = tn.map "not" %again : (!tn.tensor<[], bool>) -> !tn.tensor<[], bool>
    tn.yield %stop, %more : !tn.tensor<[], bool>, !tn.tensor<[now + m], f32>
  }
  return %all : !tn.tensor<[last], f32>
}

// CHECK-LABEL: @scalar_bodies
// CHECK: tn.update %arg0 attributes {independent = array<i64: 0>, steps = #tn.dims<[n]>}
// CHECK:   tn.fold %arg1, %{{.*}} attributes {extents = #tn.dims<[i + 1]>}
// CHECK:     tn.load %arg0, %{{.*}} {index = #tn.dims<[k]>}
// CHECK:   tn.write %{{.*}} {index = #tn.dims<[i]>}
func.func @scalar_bodies(%x: !tn.tensor<[n], f32>, %zero: !tn.tensor<[], f32>) -> !tn.tensor<[n], f32> {
  %sums = tn.update %x attributes {steps = #tn.dims<[n]>, independent = array<i64: 0>} : (!tn.tensor<[n], f32>) -> !tn.tensor<[n], f32> {
  ^bb0(%current: !tn.tensor<[n], f32>, %i: !tn.symbol<i>):
    %sum = tn.fold %zero, %i attributes {extents = #tn.dims<[i + 1]>} : (!tn.tensor<[], f32>, !tn.symbol<i>) -> !tn.tensor<[], f32> {
    ^bb0(%partial: !tn.tensor<[], f32>, %k: !tn.symbol<k>):
      %term = tn.load %x, %k {index = #tn.dims<[k]>} : (!tn.tensor<[n], f32>, !tn.symbol<k>) -> !tn.tensor<[], f32>
      %next = tn.map "add" %partial, %term : (!tn.tensor<[], f32>, !tn.tensor<[], f32>) -> !tn.tensor<[], f32>
      tn.yield %next : !tn.tensor<[], f32>
    }
    tn.write %sum, %i {index = #tn.dims<[i]>} : (!tn.tensor<[], f32>, !tn.symbol<i>) -> ()
  }
  return %sums : !tn.tensor<[n], f32>
}
