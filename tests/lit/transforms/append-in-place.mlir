// RUN: tenon-opt %s --append-in-place | FileCheck %s

// CHECK: func.func
// CHECK-SAME: %[[BUFFER:[a-z0-9]+]]: !tn.tensor<[2, capacity{{[^ ]*}}], f32> {tn.append_axis = 1 : i64, tn.carried, tn.length = #tn.dims<[n + p]>
// CHECK-SAME: tn.writes = 2
// CHECK: %[[FILLED:.*]] = tn.update %[[BUFFER]]
// CHECK: tn.write {{.*}} + p]>
// CHECK: %[[PRESENT:.*]] = tn.slice %[[FILLED]]
// CHECK-NOT: tn.concat
// CHECK: %[[Y:.*]] = tn.map "neg" %[[PRESENT]]
// CHECK: return %[[Y]], %[[FILLED]]
func.func @main(%x: !tn.tensor<[2, n], f32>, %past: !tn.tensor<[2, p], f32> {tn.carried})
    -> (!tn.tensor<[2, n + p], f32>, !tn.tensor<[2, n + p], f32> {tn.writes = 1}) {
  %present = tn.concat %past, %x {axis = 1} : (!tn.tensor<[2, p], f32>, !tn.tensor<[2, n], f32>) -> !tn.tensor<[2, n + p], f32>
  %y = tn.map "neg" %present : (!tn.tensor<[2, n + p], f32>) -> !tn.tensor<[2, n + p], f32>
  return %y, %present : !tn.tensor<[2, n + p], f32>, !tn.tensor<[2, n + p], f32>
}
